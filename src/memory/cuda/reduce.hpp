#pragma once

#include <cstddef>

#include "memory/reduce.hpp"

namespace baton::memory::cuda {

// Does what reduce_kernel(op, element) does, and gives the same bits, where some of the three arrays are in device
// memory. It has finished when it returns. The GPU computes if it holds all three, and otherwise the processor does.
void reduce(Operator op, Element element, void* out, const void* left, const void* right, std::size_t count);

}  // namespace baton::memory::cuda

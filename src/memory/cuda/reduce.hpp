#pragma once

#include <cstddef>

#include "memory/cuda/abi.hpp"
#include "memory/reduce.hpp"

namespace baton::memory::cuda {

// Does what reduce_kernel(op, element) does, and gives the same bits, where some of the three arrays are in device
// memory. It has finished when it returns. The GPU computes if it holds all three, and otherwise the processor does.
void reduce(Operator op, Element element, void* out, const void* left, const void* right, std::size_t count);

struct Kernels;
struct ReduceJob;
struct ScaleJob;

// How the GPU needs a reduction's arrays to be aligned; 0 if it has no such reduction.
std::size_t kernel_alignment(Operator op, Element element);

// The context is current.
void enqueue(const Kernels& kernels, StreamHandle stream, ReduceJob job);
void enqueue(const Kernels& kernels, StreamHandle stream, ScaleJob job);

}  // namespace baton::memory::cuda

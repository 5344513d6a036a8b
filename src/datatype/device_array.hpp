#pragma once

#include "datatype/buffer.hpp"
#include "memory/cuda/copy.hpp"

namespace baton::datatype {

// A buffer of Kind::kDevice that is not empty, in the form that the GPU follows. Throws unless it is live device
// memory from end to end.
memory::cuda::Array device_array(const Buffer& buffer);

}  // namespace baton::datatype

#pragma once

namespace baton::memory::cuda {

// kernels.cu, compiled for cuModuleLoadData; null if the build found no CUDA compiler.
const void* kernel_image();

}  // namespace baton::memory::cuda

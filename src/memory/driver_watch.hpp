#pragma once

namespace baton::memory {

// Whether the program has loaded the CUDA driver. Unlike cuda::find_driver(), it searches no folders when it has not.
bool driver_is_loaded();

}  // namespace baton::memory

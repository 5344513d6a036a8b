// What the double's memory and kernels need of its streams.
#pragma once

#include <atomic>
#include <functional>

#include "gpu/double/stream.hpp"

struct baton::memory::cuda::OpaqueContext {
  int device;
  std::atomic<std::uint64_t> id;
  std::atomic<bool> reaches_peer{false};
};

namespace baton::driver_double {

using memory::cuda::ContextHandle;
using memory::cuda::Result;
using memory::cuda::StreamHandle;

inline std::atomic<Result> fault{Result::kSuccess};

ContextHandle current();

// Refuses a call from a host function, and waits while another thread holds the driver's lock.
Result admit_call();
// The same for a call that a capture may forbid, which spoils that capture.
Result admit_unsafe_call();

// Puts it in the stream, or in the graph that the stream is captured into.
Result enqueue(StreamHandle handle, std::function<void()> work);
Result synchronize(StreamHandle handle);
Result synchronize_all();
// As loading a kernel does.
Result synchronize_all_under_lock();

template <class Value>
Result give(void* answer, Value value) {
  *static_cast<Value*>(answer) = value;
  return Result::kSuccess;
}

}  // namespace baton::driver_double

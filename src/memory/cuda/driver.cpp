#include "memory/cuda/driver.hpp"

#include <dlfcn.h>

#include <atomic>

#include "os/error.hpp"

namespace baton::memory::cuda {

Driver::Symbol Driver::find(const char* name) {
  void* address = dlsym(library_, name);
  if (address == nullptr) missing_ = name;
  return {address};
}

const Driver* find_driver() {
  static constinit std::atomic<const Driver*> found{nullptr};
  if (const Driver* known = found.load(std::memory_order_acquire)) return known;
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  static const Driver kDriver(library);
  found.store(&kDriver, std::memory_order_release);
  return &kDriver;
}

const Driver& driver() {
  const Driver* found = find_driver();
  if (found == nullptr) fail(Cause::kDevice, "the CUDA driver (libcuda.so.1) is not loaded in this process");
  if (found->missing() != nullptr) {
    fail(Cause::kDevice, "the CUDA driver has no {}: device memory needs a driver for CUDA 12 or later",
         found->missing());
  }
  return *found;
}

const Driver& open_driver() {
  if (find_driver() == nullptr && dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    fail(Cause::kDevice, "cannot load the CUDA driver: {}", static_cast<const char*>(dlerror()));
  }
  check(driver().initialise(0), "initialising CUDA");
  return driver();
}

void fail_in_driver(Result result, std::string_view action) {
  if (result == Result::kOutOfMemory) fail(Cause::kNoMemory, "{}: the GPU is out of memory", action);
  const char* text = nullptr;
  driver().error_text(result, &text);
  fail(Cause::kDevice, "{}: {} (CUDA error {})", action, text != nullptr ? text : "unknown error",
       static_cast<int>(result));
}

}  // namespace baton::memory::cuda

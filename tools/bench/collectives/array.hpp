#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace baton::bench::collectives {

// The library never loads the CUDA driver, so the benchmark does.
template <class... Parameters>
void cuda(const char* name, Parameters... arguments) {
  static void* const kDriver = dlopen("libcuda.so.1", RTLD_NOW);
  void* const function = kDriver != nullptr ? dlsym(kDriver, name) : nullptr;
  if (function == nullptr) throw std::runtime_error("--memory cuda needs the CUDA driver, libcuda.so.1");
  if (const int result = reinterpret_cast<int (*)(Parameters...)>(function)(arguments...); result != 0) {
    throw std::runtime_error(std::string(name) + " failed with CUDA error " + std::to_string(result));
  }
}

// The ranks of a node take its GPUs in turn.
inline void use_gpu(int rank_in_node) {
  int count = 0;
  void* context = nullptr;
  cuda("cuInit", 0U);
  cuda("cuDeviceGetCount", &count);
  cuda("cuDevicePrimaryCtxRetain", &context, rank_in_node % count);
  cuda("cuCtxSetCurrent", context);
}

// Bytes in host or device memory. Device memory lasts until the process ends.
class Array {
 public:
  Array(std::size_t bytes, bool on_device) : on_device_(on_device), host_(on_device ? 0 : bytes), data_(host_.data()) {
    if (on_device) cuda("cuMemAlloc_v2", &data_, bytes);
  }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;

  [[nodiscard]] std::byte* at(std::size_t offset) const { return data_ + offset; }
  void write(std::size_t offset, std::span<const std::byte> bytes) const {
    copy(at(offset), bytes.data(), bytes.size());
  }
  void read(std::size_t offset, std::span<std::byte> bytes) const { copy(bytes.data(), at(offset), bytes.size()); }

 private:
  void copy(void* to, const void* from, std::size_t bytes) const {
    if (!on_device_) return static_cast<void>(std::memcpy(to, from, bytes));
    cuda("cuMemcpyAsync", to, from, bytes, nullptr);
    cuda("cuStreamSynchronize", nullptr);
  }

  bool on_device_;
  std::vector<std::byte> host_;
  std::byte* data_;
};

}  // namespace baton::bench::collectives

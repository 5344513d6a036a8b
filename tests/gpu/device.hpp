// Device memory for tests, through whichever libcuda.so.1 the loader finds: the double, or a real one. It is loaded on
// first use, which is after MPI_Init.
#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "api/harness.hpp"

namespace baton::test {

using Bytes = std::vector<unsigned char>;

template <class... Arguments>
int try_cuda(const char* name, Arguments... arguments) {
  static void* const kLibrary = dlopen("libcuda.so.1", RTLD_NOW);
  void* function = kLibrary != nullptr ? dlsym(kLibrary, name) : nullptr;
  if (function == nullptr) throw std::runtime_error(std::string("cannot find ") + name);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
void cuda(const char* name, Arguments... arguments) {
  const int result = try_cuda(name, arguments...);
  if (result != 0) throw std::runtime_error(std::string(name) + " returned " + std::to_string(result));
}

// Makes this rank's GPU current on the calling thread, and returns its number.
inline int use_gpu() {
  int count = 0;
  void* context = nullptr;
  cuda("cuInit", 0U);
  cuda("cuDeviceGetCount", &count);
  cuda("cuDevicePrimaryCtxRetain", &context, rank() % count);
  cuda("cuCtxSetCurrent", context);
  return rank() % count;
}

inline std::size_t free_device_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  cuda("cuMemGetInfo_v2", &free, &total);
  return free;
}

inline void* new_stream(bool blocking = false) {
  void* stream = nullptr;
  cuda("cuStreamCreateWithPriority", &stream, blocking ? 0U : 1U, 0);
  return stream;
}

// What `calls` put on a stream, captured in the mode that forbids the most.
class Graph {
 public:
  template <class Calls>
  Graph(void* stream, Calls calls) {
    void* graph = nullptr;
    cuda("cuStreamBeginCapture_v2", stream, 0);
    calls();
    cuda("cuStreamEndCapture", stream, &graph);
    cuda("cuGraphInstantiateWithFlags", &executable_, graph, std::uint64_t{0});
    cuda("cuGraphDestroy", graph);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() { try_cuda("cuGraphExecDestroy", executable_); }  // NOLINT(bugprone-exception-escape): as for Array

  void launch(void* stream) const { cuda("cuGraphLaunch", executable_, stream); }

 private:
  void* executable_ = nullptr;
};

// Different for each seed, with no short period.
inline Bytes pattern(std::size_t size, std::uint32_t seed) {
  Bytes bytes(size);
  std::uint32_t state = seed * 2654435761U + 1;
  for (unsigned char *byte = bytes.data(), *end = byte + size; byte != end; ++byte) {
    state = state * 1664525U + 1013904223U;
    *byte = state >> 24;
  }
  return bytes;
}

template <class Number>
Bytes bytes_of(const std::vector<Number>& numbers) {
  const auto* first = reinterpret_cast<const unsigned char*>(numbers.data());
  return {first, first + numbers.size() * sizeof(Number)};
}

// For EXPECT_TRUE. Prints one position, where EXPECT_EQ would print megabytes.
inline testing::AssertionResult same(const Bytes& actual, const Bytes& expected) {
  if (actual == expected) return testing::AssertionSuccess();
  const auto differing = std::mismatch(actual.begin(), actual.end(), expected.begin(), expected.end()).first;
  return testing::AssertionFailure() << "byte " << differing - actual.begin() << " of " << expected.size()
                                     << " differs";
}

enum class Place : std::uint8_t { kDevice, kPageable, kPinned, kManaged, kPool, kVirtual };
inline constexpr std::array kPlaces = {Place::kDevice,  Place::kPageable, Place::kPinned,
                                       Place::kManaged, Place::kPool,     Place::kVirtual};

// Owns memory in one of the places that a CUDA program has.
class Array {
 public:
  explicit Array(const Bytes& contents, Place place = Place::kDevice) : place_(place), size_(contents.size()) {
    const int gpu = use_gpu();
    if (place == Place::kDevice) cuda("cuMemAlloc_v2", &data_, size_);
    if (place == Place::kPageable) data_ = new unsigned char[size_];
    if (place == Place::kPinned) cuda("cuMemHostAlloc", &data_, size_, 0U);
    if (place == Place::kManaged) cuda("cuMemAllocManaged", &data_, size_, 1U);
    if (place == Place::kPool) cuda("cuMemAllocAsync", &data_, size_, nullptr);
    if (place == Place::kVirtual) map_virtual(gpu);
    write(contents);
  }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() {  // NOLINT(bugprone-exception-escape): only if the driver lacks a function
    if (place_ == Place::kPageable) {
      delete[] data_;
    } else if (place_ == Place::kVirtual) {
      try_cuda("cuMemUnmap", data_, mapped_size());
      try_cuda("cuMemAddressFree", data_, mapped_size());
    } else {
      try_cuda(place_ == Place::kPinned ? "cuMemFreeHost" : "cuMemFree_v2", data_);
    }
  }

  [[nodiscard]] unsigned char* data() const { return data_; }
  void write(const Bytes& contents) const { copy(data_, contents.data()); }
  [[nodiscard]] Bytes read() const {
    Bytes contents(size_);
    copy(contents.data(), data_);
    return contents;
  }

 private:
  void copy(void* to, const void* from) const {
    cuda("cuMemcpyAsync", to, from, size_, nullptr);
    cuda("cuStreamSynchronize", nullptr);
  }

  [[nodiscard]] std::size_t mapped_size() const { return (size_ / (2 << 20) + 1) * (2 << 20); }
  void map_virtual(int gpu) {
    const std::array<int, 8> pinned_on_gpu = {1, 0, 1, gpu};  // a CUmemAllocationProp
    const std::array<int, 3> read_and_write = {1, gpu, 3};    // a CUmemAccessDesc
    constexpr std::size_t kNone = 0;
    std::uint64_t memory = 0;
    cuda("cuMemAddressReserve", &data_, mapped_size(), kNone, nullptr, kNone);
    cuda("cuMemCreate", &memory, mapped_size(), pinned_on_gpu.data(), kNone);
    cuda("cuMemMap", data_, mapped_size(), kNone, memory, kNone);
    cuda("cuMemSetAccess", data_, mapped_size(), read_and_write.data(), std::size_t{1});
    cuda("cuMemRelease", memory);
  }

  Place place_;
  std::size_t size_;
  unsigned char* data_ = nullptr;
};

}  // namespace baton::test

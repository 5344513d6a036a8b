// A double of libcufile.so.0, for use with that of the CUDA driver. With DOUBLE_CUFILE=compatible it admits to having
// no direct path, and with DOUBLE_CUFILE=lossy it reports success and moves nothing.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string_view>

namespace {

struct Status {
  int error = 0;
  int cuda_error = 0;
};

bool is(std::string_view mode) {
  const char* chosen = std::getenv("DOUBLE_CUFILE");
  return chosen != nullptr && mode == chosen;
}

void copy(void* to, const void* from, std::size_t size) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  reinterpret_cast<int (*)(void*, const void*, std::size_t, void*)>(dlsym(driver, "cuMemcpyAsync"))(to, from, size,
                                                                                                    nullptr);
  reinterpret_cast<int (*)(void*)>(dlsym(driver, "cuStreamSynchronize"))(nullptr);
}

auto pages(std::size_t size) {
  return std::unique_ptr<void, void (*)(void*)>(std::aligned_alloc(4096, size), std::free);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
#pragma GCC visibility push(default)
extern "C" {

Status cuFileDriverOpen() { return {}; }

Status cuFileDriverGetProperties(char* properties) {
  constexpr std::size_t kStatusFlagsAt = 24;
  const unsigned flags = is("compatible") ? 0 : 1U << 4;
  std::memcpy(properties + kStatusFlagsAt, &flags, sizeof flags);
  return {};
}

// The description is a type, padding, and the descriptor.
Status cuFileHandleRegister(int** handle, const int* description) {
  *handle = new int(description[2]);
  return {description[0] == 1 ? 0 : 5022};
}

void cuFileHandleDeregister(const int* handle) { delete handle; }

ssize_t cuFileRead(const int* handle, char* base, std::size_t size, off_t offset, off_t skip) {
  const auto host = pages(size);
  const ssize_t result = pread(*handle, host.get(), size, offset);
  if (result > 0 && !is("lossy")) copy(base + skip, host.get(), result);
  return result;
}

ssize_t cuFileWrite(const int* handle, const char* base, std::size_t size, off_t offset, off_t skip) {
  if (is("lossy")) return static_cast<ssize_t>(size);
  const auto host = pages(size);
  copy(host.get(), base + skip, size);
  return pwrite(*handle, host.get(), size, offset);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

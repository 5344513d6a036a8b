#include "memory/cuda/allocation.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "memory/cuda/driver.hpp"
#include "os/error.hpp"

namespace baton::memory::cuda {
namespace {

// The cheapest system call that reads memory: it fetches a signal set before it rejects the request.
bool is_readable(const void* address) {
  constexpr std::size_t kSetSize = 8;
  const std::uintptr_t word = reinterpret_cast<std::uintptr_t>(address) & ~(kSetSize - 1);
  return syscall(SYS_rt_sigprocmask, -1, word, nullptr, kSetSize) == 0 || errno != EFAULT;
}

}  // namespace

Allocation allocation_at(const void* address) {
  using enum Attribute;
  static constexpr std::array kAsked = {kMemoryType, kContext,   kDeviceOrdinal, kBufferId,
                                        kRangeStart, kRangeSize, kIsIpcCapable,  kSynchronousCopies};
  Allocation found;
  unsigned shareable = 0;
  unsigned synchronous = 0;
  std::array<void*, kAsked.size()> answers = {&found.type,  &found.context, &found.device, &found.id,
                                              &found.start, &found.size,    &shareable,    &synchronous};
  if (driver().pointer_attributes(kAsked.size(), kAsked.data(), answers.data(), address) != Result::kSuccess) return {};
  found.shareable = shareable != 0;
  found.synchronous = synchronous != 0;
  return found;
}

Allocation device_allocation_at(const void* address) {
  const Allocation found = allocation_at(address);
  if (found.type != MemoryType::kDevice) {
    fail(Cause::kBuffer, "{} is not in live device memory: it was freed, or it belongs to another process", address);
  }
  return found;
}

bool is_host_memory(const void* address) {
  static constexpr std::array kAsked = {Attribute::kMemoryType, Attribute::kIsManaged};
  MemoryType type = MemoryType::kUnknown;
  unsigned managed = 0;
  std::array<void*, kAsked.size()> answers = {&type, &managed};
  // The question fails where the program has not initialised the driver, and so has no device memory.
  const auto ask = find_driver()->pointer_attributes;
  if (ask == nullptr || ask(kAsked.size(), kAsked.data(), answers.data(), address) != Result::kSuccess) return true;
  if (type == MemoryType::kUnknown) return is_readable(address);
  return type == MemoryType::kHost && managed == 0;
}

bool is_pinned(const std::byte* data, std::size_t size) {
  const Allocation found = allocation_at(data);
  return found.type == MemoryType::kHost && found.holds(data + size - 1);
}

}  // namespace baton::memory::cuda

// The memory of the driver's test double. Device addresses fault when the host touches them; the bytes are in a
// second mapping of the same memfd, which other processes open through /proc for IPC.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include "memory/cuda/abi.hpp"

namespace baton::driver_double {

using memory::cuda::ContextHandle;
using memory::cuda::IpcHandle;
using memory::cuda::Result;

enum class Origin : std::uint8_t { kPlain, kPool, kManaged, kImported, kPinned, kRegistered };

struct Range {
  std::byte* start = nullptr;
  std::size_t size = 0;
  std::byte* bytes = nullptr;
  Origin origin = Origin::kPlain;
  ContextHandle context = nullptr;
  int device = 0;
  std::uint64_t id = 0;
  int file = -1;
  bool synchronous = false;

  [[nodiscard]] bool on_host() const { return origin == Origin::kPinned || origin == Origin::kRegistered; }
};

class Memory {
 public:
  // Of each process. Mappings of other processes' memory count too, since they keep it allocated.
  static constexpr std::size_t kCapacity = std::size_t{1} << 30;

  Memory();

  // `range` has no addresses yet, unless it is registered.
  Result add(Range range, void** address);
  Result remove(const void* start);
  void remove_all_of(ContextHandle context);
  std::optional<Range> find(const void* address);
  Result make_synchronous(const void* start);
  std::size_t free_bytes();

  Result export_to(IpcHandle& handle, const void* start);
  Result import_from(const IpcHandle& handle, ContextHandle context, int device, void** address);

  // Where a GPU finds these bytes; null if it would fault.
  std::byte* reach(const void* address, std::size_t size);
  [[nodiscard]] bool in_device_space(const void* address) const;

 private:
  std::byte* first_fit(std::size_t size) const;

  std::mutex mutex_;
  std::byte* space_;
  std::map<const std::byte*, Range> ranges_;
  std::size_t used_ = 0;
  std::uint64_t ids_ = 0;
};

}  // namespace baton::driver_double

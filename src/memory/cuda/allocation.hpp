// What the driver knows about an address. Nothing here is cached, because the program frees memory unseen.
#pragma once

#include <cstddef>
#include <cstdint>

#include "memory/cuda/abi.hpp"

namespace baton::memory::cuda {

struct Allocation {
  MemoryType type = MemoryType::kUnknown;  // kHost means pinned, and kDevice takes in managed memory
  ContextHandle context = nullptr;         // null for pool and VMM memory, which belong to a device
  int device = 0;
  std::uint64_t id = 0;  // never reused in this process
  std::byte* start = nullptr;
  std::size_t size = 0;
  bool shareable = false;    // it has an IPC handle
  bool synchronous = false;  // cudaMemcpy and cudaMemset on it have finished when they return

  [[nodiscard]] bool holds(const std::byte* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(start) < size;
  }
};

// These need a loaded driver.

Allocation allocation_at(const void* address);
// Throws if the address is not in live device memory.
Allocation device_allocation_at(const void* address);
// False for device memory, and for an address that the processor cannot read either.
bool is_host_memory(const void* address);
// Whether a copy engine can reach all of a range of host memory.
bool is_pinned(const std::byte* data, std::size_t size);

}  // namespace baton::memory::cuda

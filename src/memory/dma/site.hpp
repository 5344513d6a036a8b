// The memory that an address lies in, as far as DMA cares.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "memory/device/allocator.hpp"

namespace baton::memory::cuda {
class Context;
}

namespace baton::memory::dma {

struct Site {
  // Throws if the bytes are not all in the same memory.
  static Site of(const std::byte* data, std::size_t size);

  // Whether this is known without asking again.
  [[nodiscard]] bool holds(const std::byte* data, std::size_t size) const;
  [[nodiscard]] bool is_host() const { return gpu == nullptr && !(arena && arena->origin.is_foreign()); }
  [[nodiscard]] std::string name() const;

  // To and from main memory. Both have finished when they return.
  void load(const std::byte* from, std::span<std::byte> to) const;
  void store(std::span<const std::byte> from, std::byte* to) const;

  // Unused memory of the same device, in whole pages; null if there is none.
  [[nodiscard]] device::Block scratch(std::size_t size) const;

  std::shared_ptr<const device::Arena> arena;  // null unless it came from the allocator
  cuda::Context* gpu = nullptr;                // null unless it is CUDA's device memory
  bool pinned = false;                         // main memory that CUDA can reach
  std::span<const std::byte> extent;           // of the arena or of CUDA's allocation; else empty
};

// Main memory in whole pages, which `gpu` can reach unless that is null.
device::Block host_pages(std::size_t size, cuda::Context* gpu = nullptr);

}  // namespace baton::memory::dma

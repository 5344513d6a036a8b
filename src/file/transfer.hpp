#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "memory/dma/mover.hpp"

namespace baton::file {

// A place in a file, or in the stream of bytes that a view shows.
using Offset = memory::dma::Offset;
using Direction = memory::dma::Direction;

struct Transfer;

// Adjacent bytes of a file, and the host memory that they go to or come from.
struct Extent final : memory::dma::Io {
  void asking() override;
  void answered(std::size_t bytes) override;

  Transfer* transfer = nullptr;
  std::uint64_t began = 0;  // when the kernel was last asked, by the trace's clock
};

// Extents that move in the same direction, in any order.
struct Transfer {
  void add(Offset offset, std::span<std::byte> memory) {
    Extent& extent = extents.emplace_back();
    extent.direction = direction;
    extent.offset = offset;
    extent.memory = memory;
    extent.transfer = this;
  }

  Direction direction = Direction::kRead;
  std::vector<Extent> extents;
  std::atomic<std::size_t> unfinished{0};  // whoever finishes an extent releases its results through this
};

// Moves a transfer while the caller does other things: on io_uring, or on threads where that is denied.
void start_in_background(Transfer& transfer);
// Whether it has finished. It needs these calls to get there.
bool poll_background(const Transfer& transfer);

// Tells the trace, if there is one, of bytes that have just moved.
void trace_storage(Direction direction, std::size_t bytes, std::uint64_t began);

}  // namespace baton::file

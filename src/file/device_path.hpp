#pragma once

#include <mutex>
#include <optional>
#include <span>

#include "file/view.hpp"
#include "memory/dma/queue.hpp"

namespace baton::file {

// Moves runs of one file to and from the allocator's device memory, by the best route. Any thread may use it.
class DevicePath {
 public:
  using Arena = memory::device::Arena;
  struct Started {
    memory::dma::Queue::Ticket ticket;
    std::size_t bytes;  // fewer than asked for if the file ends first
  };

  // Has its own copy of the descriptor.
  DevicePath(int descriptor, const std::string& path);

  Started start(Direction direction, std::span<const Series> runs, std::byte* packed);
  // Once this has returned true or thrown, the ticket is spent.
  bool finished(memory::dma::Queue::Ticket ticket, const Arena& arena, Direction direction);

  // Says how an access went, as BATON_ROUTE_REPORT asks and through last_route().
  void note(const Arena& arena, Direction direction, memory::device::Route route);
  [[nodiscard]] memory::device::Route last_route() const;

 private:
  std::shared_ptr<memory::dma::File> file_;
  mutable std::mutex mutex_;
  memory::dma::Queue queue_;
  memory::device::Route last_route_;
};

}  // namespace baton::file

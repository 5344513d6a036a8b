#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "transport/shm/segment.hpp"

namespace baton::transport::shm {

// Reads and writes another member's private memory in one copy, where the system allows it. Thread-safe.
class CrossMemory {
 public:
  explicit CrossMemory(const Member& member) : member_(member) {}

  // Tried once, when the member has joined.
  bool works() {
    const State state = state_.load(std::memory_order_relaxed);
    return state == State::kUntried ? try_out() : state == State::kWorks;
  }

  // These return false, perhaps after copying a part, if the kernel refuses: it cannot reach some kinds of memory.
  [[nodiscard]] bool read(std::uint64_t address, std::span<std::byte> to) const;
  [[nodiscard]] bool write(std::uint64_t address, std::span<const std::byte> from) const;

 private:
  enum class State : std::uint8_t { kUntried, kWorks, kDenied };

  bool try_out();

  const Member& member_;
  std::atomic<State> state_{State::kUntried};
};

}  // namespace baton::transport::shm

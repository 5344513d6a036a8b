#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "window/seat.hpp"

namespace baton::message {
class Engine;
}

namespace baton::window {

enum class LockMode : std::uint8_t { kShared, kExclusive };

// Makes progress until an attempt succeeds. Nobody has to wake the caller.
void retry(message::Engine& engine, const std::function<bool()>& attempt);

// The locks of passive-target epochs, in shared memory. Taking one needs nothing of the rank that it guards.
//
// Whoever waits holds no part of what it waits for, so these locks add no deadlock to the program's own. Newcomers let
// those who are waiting go first, but only for a while, for the same reason.
class Locks {
 public:
  Locks() = default;
  Locks(Hall& hall, std::span<Seat> seats) : hall_(&hall), seats_(seats) {}

  bool try_lock(Seat& seat, LockMode mode) const;
  void lock(message::Engine& engine, Seat& seat, LockMode mode) const;
  static void unlock(Seat& seat, LockMode mode);

  // Shares every seat's lock, in one step.
  void lock_all(message::Engine& engine) const;
  void unlock_all() const { hall_->holders.fetch_sub(1); }

 private:
  [[nodiscard]] bool try_lock_all() const;

  Hall* hall_ = nullptr;
  std::span<Seat> seats_;
};

}  // namespace baton::window

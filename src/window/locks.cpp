#include "window/locks.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "message/engine.hpp"

namespace baton::window {
namespace {

constexpr os::Nanoseconds kAwakeFor = os::kMillisecond;
constexpr std::chrono::microseconds kNap{100};
// Several naps, so that one who is waiting gets to look.
constexpr os::Nanoseconds kLongestCourtesy = os::kMillisecond;

// Lets one of those in the line go first. `deadline` is 0 until the first time that there is one.
void give_way(message::Engine& engine, const Line& line, os::Nanoseconds& deadline) {
  if (line.waiting.load(std::memory_order_relaxed) == 0) return;
  if (deadline == 0) deadline = os::now() + kLongestCourtesy;
  const std::uint32_t served = line.served.load();
  retry(engine, [&] { return line.served.load() != served || line.waiting.load() == 0 || os::now() > deadline; });
}

class PlaceInLine {
 public:
  explicit PlaceInLine(Line& line) : line_(line) { line_.waiting.fetch_add(1); }
  PlaceInLine(const PlaceInLine&) = delete;
  PlaceInLine& operator=(const PlaceInLine&) = delete;
  ~PlaceInLine() {
    line_.waiting.fetch_sub(1);
    line_.served.fetch_add(1);
  }

 private:
  Line& line_;
};

}  // namespace

void retry(message::Engine& engine, const std::function<bool()>& attempt) {
  message::Backoff backoff(engine.crowded(), kAwakeFor);
  while (!attempt()) {
    engine.poll();
    if (!backoff.pause()) std::this_thread::sleep_for(kNap);
  }
}

// An exclusive locker and try_lock_all() each announce themselves and then look for the other, in sequentially
// consistent order, so at least one of them steps back. Exclusive lockers of different ranks write no common line.
bool Locks::try_lock(Seat& seat, LockMode mode) const {
  std::uint32_t holders = seat.holders.load();
  if (mode == LockMode::kShared) {
    while (holders != Seat::kExclusive) {
      if (seat.holders.compare_exchange_weak(holders, holders + 1)) return true;
    }
    return false;
  }
  if (holders != 0 || hall_->holders.load() != 0 || !seat.holders.compare_exchange_strong(holders, Seat::kExclusive)) {
    return false;
  }
  if (hall_->holders.load() == 0) return true;
  unlock(seat, mode);
  return false;
}

bool Locks::try_lock_all() const {
  const auto any_exclusive = [&] {
    return std::ranges::any_of(seats_, [](const Seat& seat) { return seat.holders.load() == Seat::kExclusive; });
  };
  if (any_exclusive()) return false;
  hall_->holders.fetch_add(1);
  if (!any_exclusive()) return true;
  unlock_all();
  return false;
}

void Locks::lock(message::Engine& engine, Seat& seat, LockMode mode) const {
  os::Nanoseconds deadline = 0;
  give_way(engine, seat.line, deadline);
  if (mode == LockMode::kExclusive) give_way(engine, hall_->line, deadline);
  if (try_lock(seat, mode)) return;
  const PlaceInLine place(seat.line);
  retry(engine, [&] { return try_lock(seat, mode); });
}

void Locks::lock_all(message::Engine& engine) const {
  os::Nanoseconds deadline = 0;
  for (const Seat& seat : seats_) give_way(engine, seat.line, deadline);
  if (try_lock_all()) return;
  const PlaceInLine place(hall_->line);
  retry(engine, [&] { return try_lock_all(); });
}

void Locks::unlock(Seat& seat, LockMode mode) {
  seat.holders.fetch_sub(mode == LockMode::kShared ? 1 : Seat::kExclusive);
}

}  // namespace baton::window

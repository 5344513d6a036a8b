// What the ranks of a window keep in shared memory: a Hall, followed by a Seat for each of them.
#pragma once

#include <sched.h>

#include <atomic>
#include <cstdint>

#include "memory/region.hpp"
#include "os/clock.hpp"
#include "window/shared_memory.hpp"

namespace baton::window {

using transport::shm::kApart;

// For what another process holds only while it copies.
template <class Done>
void spin_until(Done done) {
  constexpr int kSpinsBeforeYielding = 200;
  for (int spins = 0; !done();) {
    if (spins == kSpinsBeforeYielding) {
      sched_yield();
    } else {
      ++spins;
      os::relax();
    }
  }
}

// Works between processes.
class SpinLock {
 public:
  bool try_lock() { return !held_.exchange(true); }
  void lock() {
    spin_until([&] { return !held() && try_lock(); });
  }
  void unlock() { held_.store(false, std::memory_order_release); }
  [[nodiscard]] bool held() const { return held_.load(); }

 private:
  std::atomic<bool> held_{false};
};

// Memory that a rank has exposed.
struct Region {
  std::uint64_t address = 0;  // in its own process
  std::uint64_t size = 0;
  Place place{};  // if it is shared memory
  memory::Kind kind = memory::Kind::kHost;
  bool attachable = false;  // the kernel can copy it for another process

  [[nodiscard]] std::uint64_t end() const { return address + size; }
};

// What a rank brings to a window.
struct Exposure {
  Region region;  // empty in a dynamic window
  std::int64_t unit = 1;
  std::int32_t pid = 0;
  Place hatch{};  // if the window may have private memory
};

// The regions that a rank has attached to a dynamic window: an array, sorted by address.
struct RegionList {
  SpinLock lock;  // for the next two
  Place place{};
  std::uint64_t count = 0;
  std::atomic<std::uint64_t> removals{0};
};

// Those who are waiting for a lock.
struct Line {
  std::atomic<std::uint32_t> waiting{0};
  std::atomic<std::uint32_t> served{0};  // how many have ever left
};

// How updates of a rank's memory exclude each other; see updates.hpp.
enum class Updates : std::uint32_t { kLockFree, kUnlocked, kLocked };

struct alignas(kApart) Seat {
  static constexpr std::uint32_t kExclusive = 1U << 31;

  Exposure exposure;
  RegionList regions;
  alignas(kApart) std::atomic<std::uint32_t> holders{0};  // of this rank's lock: how many share it, or kExclusive
  Line line;
  alignas(kApart) std::atomic<Updates> updates{Updates::kLockFree};
  alignas(kApart) SpinLock updating;  // this rank, as an origin, is in a lock-free update
};

struct alignas(kApart) Hall {
  std::atomic<std::uint32_t> holders{0};  // how many ranks hold every lock at once
  Line line;
};

}  // namespace baton::window

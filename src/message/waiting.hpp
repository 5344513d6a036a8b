#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>

#include "message/progress.hpp"
#include "message/vigil.hpp"
#include "os/clock.hpp"
#include "os/relaxed.hpp"

namespace baton::message {

// How one wait passes the time while nothing happens: it spins, then yields, and then says to sleep.
class Backoff {
 public:
  Backoff(bool crowded, os::Nanoseconds awake_for) : crowded_(crowded), awake_for_(awake_for) {}

  void reset() {
    turns_ = 0;
    idle_since_ = 0;
    yielding_ = false;
  }
  // False when it is time to sleep.
  bool pause() {
    if (crowded_ || yielding_ || ++turns_ % kTurnsPerLook == 0) return pause_by_clock();
    os::relax();
    return true;
  }

 private:
  static constexpr std::uint32_t kTurnsPerLook = 128;

  bool pause_by_clock();

  bool crowded_;
  bool yielding_ = false;
  std::uint32_t turns_ = 0;
  os::Nanoseconds idle_since_ = 0;
  os::Nanoseconds awake_for_;
};

// Where a process's threads sleep. The first sleeps on the doorbell and wakes the others when it gets up.
class Bedroom {
 public:
  struct Sleeper {
    std::function<void(bool)> tell_peers;        // that they must ring, or no longer need to
    std::function<Step()> look;                  // makes progress; kProgressed ends the sleep
    std::function<bool(os::Nanoseconds)> await;  // the doorbell and the network; false if the time ran out
    const Explain& explain;
    Reach reach;
  };

  Bedroom(const bootstrap::Job& job, bool crowded);

  // How long a wait should stay awake first.
  [[nodiscard]] os::Nanoseconds awake_for() const { return awake_for_; }
  void sleep(const Sleeper& sleeper);

 private:
  Step look(const Sleeper& sleeper) const;
  void sleep_on_doorbell(const Sleeper& sleeper);
  void learn(os::Nanoseconds slept);

  const bootstrap::Job& job_;
  bool crowded_;
  os::Relaxed<os::Nanoseconds> awake_for_;
  int short_sleeps_ = 0;  // in a row

  std::mutex mutex_;
  std::condition_variable first_got_up_;
  bool occupied_ = false;
  std::uint64_t risings_ = 0;
};

}  // namespace baton::message

#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>

#include "os/clock.hpp"

namespace baton::channel {

// What threads of any process sleep on. It lies in shared memory, and counts no sleepers, since they may be killed.
//
// A sleeper arms it and then looks for work; a ringer makes work and then looks at the bell. All four accesses are
// sequentially consistent, so one of the two sees the other.
class Bell {
 public:
  // The result is for sleep().
  std::uint32_t arm() { return word_.fetch_or(kArmed) | kArmed; }
  // Returns at once if the bell has rung since it was armed.
  void sleep(std::uint32_t armed, os::Nanoseconds limit) {
    const timespec timeout{limit / os::kSecond, limit % os::kSecond};
    syscall(SYS_futex, &word_, FUTEX_WAIT, armed, &timeout);
  }
  // One load unless it is armed.
  void ring() {
    std::uint32_t seen = word_.load();
    if ((seen & kArmed) != 0 && word_.compare_exchange_strong(seen, seen + 1)) {
      syscall(SYS_futex, &word_, FUTEX_WAKE, INT_MAX);
    }
  }

 private:
  static constexpr std::uint32_t kArmed = 1;  // the other bits count rings

  std::atomic<std::uint32_t> word_;
};

}  // namespace baton::channel

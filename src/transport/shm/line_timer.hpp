#pragma once

#include <atomic>
#include <cstdint>

#include "os/clock.hpp"

namespace baton::transport::shm {

// Measures how long a cache line takes to come from a peer. That is several times longer between dies or sockets than
// within one, it decides which way of copying wins, and under a hypervisor it changes while a job runs.
class LineTimer {
 public:
  // `counter` is on a line of its own, and the peer keeps changing it.
  explicit LineTimer(const std::atomic<std::uint32_t>& counter) : counter_(counter) {}

  // Takes a new sample if the last one is old.
  bool sharing_is_dear();
  // For frequent callers: looks at the clock only now and then.
  bool sharing_was_dear() { return ++calls_ % 16 == 1 ? sharing_is_dear() : dear_; }

 private:
  const std::atomic<std::uint32_t>& counter_;
  std::uint32_t last_seen_ = 0;
  std::uint32_t calls_ = 0;
  std::uint32_t samples_ = 0;
  std::uint32_t slow_samples_ = 0;  // a bit for each, the newest lowest
  os::Nanoseconds sampled_at_ = 0;
  bool dear_ = false;
};

}  // namespace baton::transport::shm

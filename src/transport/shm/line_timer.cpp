#include "transport/shm/line_timer.hpp"

#include <bit>

#include "os/settings.hpp"

namespace baton::transport::shm {
namespace {

// Cores that share a last-level cache pass a line in 20 to 60 ns; others take 100 ns or more, as memory does.
constexpr os::Nanoseconds kDearLine = 80;
constexpr os::Nanoseconds kSampleEvery = 100 * os::kMicrosecond;
constexpr std::uint32_t kVoters = 5;

os::Counter cheap_samples("line_samples_cheap", "Timed cache lines that came quickly from a peer.");
os::Counter dear_samples("line_samples_dear", "Timed cache lines that came slowly from a peer.");

}  // namespace

bool LineTimer::sharing_is_dear() {
  const os::Nanoseconds idle = os::now();
  if (idle - sampled_at_ < kSampleEvery) return dear_;
  const os::Nanoseconds start = os::now();
  // The clock is never negative, but depending on it keeps the load from starting early.
  const std::uint32_t seen = (&counter_)[start >> 63].load(std::memory_order_relaxed);
  const os::Nanoseconds loaded = os::now();
  const os::Nanoseconds clock_cost = os::now() - loaded;
  if (seen == last_seen_) return dear_;
  last_seen_ = seen;
  sampled_at_ = loaded;

  const bool slow = loaded - start - clock_cost > kDearLine;
  (slow ? dear_samples : cheap_samples).add();
  slow_samples_ = (slow_samples_ << 1 | (slow ? 1 : 0)) & ((1U << kVoters) - 1);
  if (samples_ < kVoters) ++samples_;
  dear_ = 2 * static_cast<std::uint32_t>(std::popcount(slow_samples_)) > samples_;
  return dear_;
}

}  // namespace baton::transport::shm

#include "transport/ofi/guard_policy.hpp"

#include <algorithm>
#include <cmath>

#include "transport/loss_model.hpp"

namespace baton::transport::ofi {
namespace {

constexpr double kQuantile = 0.99999;
constexpr double kRateAssumed = 0.01;  // while nothing has been seen
constexpr double kHighestRate = 0.05;  // the first loss may come among very few packets
// An unused budget is kept for this long, so that the guards of a halo exchange leave together.
constexpr os::Nanoseconds kLongestSaving = os::kMillisecond;

}  // namespace

GuardPolicy::GuardPolicy(Mode mode, double bytes_per_second)
    : mode_(mode),
      price_(std::llround(
          std::ceil(kBytesOnTheWire * static_cast<double>(os::kSecond) / (kShareOfLink * bytes_per_second)))) {
  choose();
}

void GuardPolicy::observe(os::Nanoseconds now, std::uint64_t losses, std::uint64_t packets) {
  if (losses != 0) last_loss_ = now;
  losses_ += losses;
  packets_ += packets;
  if (losses_ == 0 || now - last_loss_ > kMemory) losses_ = packets_ = 0;
  choose();
}

// It plans for one packet, since that is where guards matter most, and cannot know whether a switch helps.
void GuardPolicy::choose() {
  guards_ = 0;
  if (mode_ == Mode::kNever || (mode_ == Mode::kOnLoss && losses_ == 0)) return;
  const double seen = static_cast<double>(losses_) / static_cast<double>(packets_ + 1);
  const double rate = losses_ == 0 ? kRateAssumed : std::min(seen, kHighestRate);
  guards_ = std::max(1, loss::best_guards({rate, rate}, kQuantile));
}

void GuardPolicy::spend_one(os::Nanoseconds now) { paid_at_ = std::max(paid_at_, now - kLongestSaving) + price_; }

}  // namespace baton::transport::ofi

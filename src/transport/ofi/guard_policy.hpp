#pragma once

#include <cstdint>

#include "os/clock.hpp"

namespace baton::transport::ofi {

// Decides how many guards follow a link's last message, and when the next may leave. A guard is a zero-byte write: it
// shows the receiver a gap before it, and draws another ACK, so that neither loss waits for a timeout.
class GuardPolicy {
 public:
  enum class Mode : std::uint8_t { kOnLoss, kAlways, kNever };

  // A guard and its ACK on Ethernet, with IPv6 and the gaps between frames.
  static constexpr int kBytesOnTheWire = 118 + 106;
  static constexpr double kShareOfLink = 0.03;
  // Guards stop once no loss has shown for this long.
  static constexpr os::Nanoseconds kMemory = 60 * os::kSecond;

  // `bytes_per_second` is this process's share of the link.
  GuardPolicy(Mode mode, double bytes_per_second);

  // Adds what has happened since the last call.
  void observe(os::Nanoseconds now, std::uint64_t losses, std::uint64_t packets);
  [[nodiscard]] int guards() const { return guards_; }

  [[nodiscard]] bool affords_one(os::Nanoseconds now) const { return paid_at_ <= now; }
  void spend_one(os::Nanoseconds now);

 private:
  void choose();

  Mode mode_;
  os::Nanoseconds price_;        // the time in which the budget earns one guard
  os::Nanoseconds paid_at_ = 0;  // when it will have earned all that were sent
  int guards_ = 0;

  // Since loss first showed.
  std::uint64_t losses_ = 0;
  std::uint64_t packets_ = 0;
  os::Nanoseconds last_loss_ = 0;
};

}  // namespace baton::transport::ofi

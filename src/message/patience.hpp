#pragma once

#include <algorithm>

#include "message/request.hpp"
#include "os/clock.hpp"

namespace baton::message {

// Whether a waiting receiver should leave a transfer alone for now, because its sender is about to wait too and the
// two together are faster than the receiver reading by itself. It holds back no longer than reading alone would lose,
// counted from the sender's last envelope, and only while the sender has been turning up within that time.
class Patience {
 public:
  void note_envelope() { heard_at_ = 0; }  // the clock is read only if it comes to waiting

  void note_sender_waiting(const Transfer& transfer) {
    if (!was_alone_) return;
    was_alone_ = false;
    pays_ = heard_at_ == 0 || os::now() - heard_at_ < limit(transfer);
  }

  bool should_wait(const Transfer& transfer) {
    if (transfer.method == CopyMethod::kDirect) return false;
    const os::Nanoseconds now = os::now();
    if (heard_at_ == 0) heard_at_ = now;
    was_alone_ = true;
    if (now - heard_at_ >= limit(transfer)) pays_ = false;
    return now - heard_at_ < (pays_ ? limit(transfer) : kLeast);
  }

 private:
  static constexpr os::Nanoseconds kLeast = 2 * os::kMicrosecond;  // from one MPI call to the next
  static constexpr os::Nanoseconds kMost = 200 * os::kMicrosecond;

  static os::Nanoseconds limit(const Transfer& transfer) {
    const std::uint64_t bytes_per_nanosecond_lost = transfer.method == CopyMethod::kStreaming ? 10 : 40;
    return std::clamp(static_cast<os::Nanoseconds>(transfer.total / bytes_per_nanosecond_lost), kLeast, kMost);
  }

  os::Nanoseconds heard_at_ = 0;
  bool was_alone_ = false;
  bool pays_ = true;
};

}  // namespace baton::message

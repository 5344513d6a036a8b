#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "os/clock.hpp"
#include "trace/fact.hpp"

namespace baton::transport::ofi {

// Finds the peers that have acknowledged nothing for about as long as a retransmission timeout takes. It counts looks
// and not time, so sending reads no clock, and a process that was itself held up blames nobody.
class StallWatch {
 public:
  // Three silent intervals, and the one in which the operation began, fit in the common timeout of 67 ms.
  static constexpr os::Nanoseconds kInterval = 15 * os::kMillisecond;
  static constexpr int kSilentIntervals = 3;

  explicit StallWatch(int ranks) : peers_(ranks) {}

  // Whether there is no need to look.
  [[nodiscard]] bool idle() const { return listed_.empty(); }

  void submitted(int rank);
  // If that ends a stall, returns when the silence was first seen.
  std::optional<trace::Ticks> completed(int rank);

  // Call at intervals, each time after taking in the completions. Returns the peers whose stalls are new.
  std::vector<int> look(trace::Ticks now);

 private:
  struct Peer {
    std::uint32_t in_flight = 0;
    std::uint8_t looks = 0;  // that have found something in flight since the last completion, up to a stall
    bool listed = false;
    trace::Ticks first_look = 0;
  };

  std::vector<Peer> peers_;
  std::vector<int> listed_;  // those that have been sent something since the last look, or still had to answer
};

}  // namespace baton::transport::ofi

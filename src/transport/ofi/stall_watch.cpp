#include "transport/ofi/stall_watch.hpp"

#include <utility>

namespace baton::transport::ofi {

void StallWatch::submitted(int rank) {
  Peer& peer = peers_[rank];
  ++peer.in_flight;
  if (!std::exchange(peer.listed, true)) listed_.push_back(rank);
}

std::optional<trace::Ticks> StallWatch::completed(int rank) {
  Peer& peer = peers_[rank];
  --peer.in_flight;
  if (std::exchange(peer.looks, 0) <= kSilentIntervals) return std::nullopt;
  return peer.first_look;
}

std::vector<int> StallWatch::look(trace::Ticks now) {
  std::vector<int> stalled;
  std::erase_if(listed_, [&](int rank) {
    Peer& peer = peers_[rank];
    peer.listed = peer.in_flight != 0;
    if (!peer.listed || peer.looks > kSilentIntervals) return !peer.listed;
    if (peer.looks == 0) peer.first_look = now;
    if (++peer.looks > kSilentIntervals) stalled.push_back(rank);
    return false;
  });
  return stalled;
}

}  // namespace baton::transport::ofi

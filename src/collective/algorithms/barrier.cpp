#include "collective/algorithms/algorithms.hpp"

namespace baton::collective::algorithms {

// Rank 0 hears from all, then releases all.
void barrier_star(const Crew& crew, const Call& /*call*/) {
  if (crew.rank == 0) {
    for (const message::PeerId peer : crew.peers.subspan(1)) crew.schedule.expect(peer);
    crew.wait();
    for (const message::PeerId peer : crew.peers.subspan(1)) crew.schedule.signal(peer);
  } else {
    crew.schedule.signal(crew.peers[0]);
    crew.schedule.expect(crew.peers[0]);
  }
  crew.wait();
}

// Dissemination: after the step at `distance`, a rank has heard of the 2 * distance - 1 before it.
void barrier_doubling(const Crew& crew, const Call& /*call*/) {
  for (int distance = 1; distance < crew.size(); distance *= 2) {
    crew.schedule.signal(crew.peers[crew.shifted(distance)]);
    crew.schedule.expect(crew.peers[crew.shifted(-distance)]);
    crew.wait();
  }
}

}  // namespace baton::collective::algorithms

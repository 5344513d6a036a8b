#include "transport/shm/port.hpp"

#include <unistd.h>

#include <utility>

namespace baton::transport::shm {

Port::Port(os::Descriptor file, int members, int self, const os::Doorbell& doorbell)
    : segment_(std::move(file), members),
      self_(self),
      me_(segment_.member(self)),
      words_(segment_.knock_words()),
      knocks_(segment_.knocks(self)),
      watched_(words_),
      doorbell_(doorbell),
      cookie_(doorbell.name()),
      blocks_(segment_, self),
      claims_(segment_.store(self)) {
  me_.doorbell = doorbell.name();
  me_.cookie = cookie_;
  me_.cookie_address = reinterpret_cast<std::uint64_t>(&cookie_);
  me_.pid.store(getpid(), std::memory_order_release);
}

int Port::watched_count() const {
  int count = 0;
  for (const auto& word : watched_) count += std::popcount(word.load(std::memory_order_relaxed));
  return count;
}

void Port::knock(Seat seat) {
  const Seat mine{self_, seat.lane};
  segment_.knocks(seat.member)[word_of(mine)].fetch_or(bit_of(mine), std::memory_order_release);
}

void Port::ring(Member& member) const {
  if (member.sleep.exchange(Sleep::kAwake, std::memory_order_acq_rel) != Sleep::kAwake) doorbell_.ring(member.doorbell);
}

}  // namespace baton::transport::shm

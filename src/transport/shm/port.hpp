#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <vector>

#include "os/doorbell.hpp"
#include "transport/shm/block_pool.hpp"
#include "transport/shm/claim_pool.hpp"
#include "transport/shm/segment.hpp"

namespace baton::transport::shm {

// One process's place in one segment: what its channels to the other members have in common.
//
// It polls only the seats that it watches. Any other knocks after sending, by setting its bit in one shared
// word, so polling costs in proportion to the peers in use and not to the size of the job.
class Port {
 public:
  Port(os::Descriptor file, int members, int self, const os::Doorbell& doorbell);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;

  [[nodiscard]] int self() const { return self_; }
  Segment& segment() { return segment_; }
  BlockPool& blocks() { return blocks_; }
  ClaimPool& claims() { return claims_; }

  // Calls `knocked` for each Seat that has knocked since the last time, then `visit` for each one watched.
  template <class Knocked, class Visit>
  void scan(Knocked knocked, Visit visit) {
    for (std::size_t word = 0; word < words_; ++word) {
      if (knocks_[word].load(std::memory_order_relaxed) != 0) [[unlikely]] {
        for_each_bit(word, knocks_[word].exchange(0, std::memory_order_acquire), knocked);
      }
      for_each_bit(word, watched_[word].load(std::memory_order_acquire), visit);
    }
  }
  template <class Visit>
  void for_each_watched(Visit visit) {
    for (std::size_t word = 0; word < words_; ++word)
      for_each_bit(word, watched_[word].load(std::memory_order_acquire), visit);
  }
  void watch(Seat seat) { watched_[word_of(seat)].fetch_or(bit_of(seat), std::memory_order_release); }
  void unwatch(Seat seat) { watched_[word_of(seat)].fetch_and(~bit_of(seat), std::memory_order_relaxed); }
  [[nodiscard]] int watched_count() const;
  void knock(Seat seat);

  // A waker has no fence between its store and its look at the sleeper's state, so it can miss one that is just
  // lying down. The sleeper covers that by looking again shortly after; see message/waiting.cpp.
  void set_sleep(Sleep sleep) { me_.sleep.store(sleep, std::memory_order_seq_cst); }
  [[gnu::always_inline]] void wake(Member& member, Sleep at_least = Sleep::kUntilPacket) const {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (member.sleep.load(std::memory_order_relaxed) >= at_least) [[unlikely]] {
      ring(member);
    }
  }

  // Tells peers that a thread has entered (+1) or left (-1) a waiting call.
  void count_waiting(int change) {
    if (os::threads_share_engine()) {
      me_.waiting.fetch_add(change, std::memory_order_relaxed);
    } else {
      waiting_ += change;
      me_.waiting.store(waiting_, std::memory_order_relaxed);  // not read back: a peer may have taken the line
    }
  }
  [[nodiscard]] bool is_waiting() const { return me_.waiting.load(std::memory_order_relaxed) != 0; }

 private:
  [[nodiscard]] int word_of(Seat seat) const { return segment_.index_of(seat) / 64; }
  [[nodiscard]] std::uint64_t bit_of(Seat seat) const { return std::uint64_t{1} << segment_.index_of(seat) % 64; }
  template <class Visit>
  void for_each_bit(std::size_t word, std::uint64_t bits, Visit& visit) const {
    for (; bits != 0; bits &= bits - 1) visit(segment_.seat_at(static_cast<int>(word * 64) + std::countr_zero(bits)));
  }
  void ring(Member& member) const;  // marked cold, it makes GCC 12 take the send that leads here for cold too

  Segment segment_;
  int self_;
  std::uint32_t waiting_ = 0;
  Member& me_;
  std::size_t words_;
  std::atomic<std::uint64_t>* knocks_;
  std::vector<std::atomic<std::uint64_t>> watched_;
  const os::Doorbell& doorbell_;
  std::uint64_t cookie_;
  BlockPool blocks_;
  ClaimPool claims_;
};

}  // namespace baton::transport::shm

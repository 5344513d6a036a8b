#pragma once

#include <deque>
#include <exception>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "memory/dma/chain.hpp"

namespace baton::memory::dma {

class Burst;

enum class Completion : std::uint8_t {
  kPolling,    // waiting spins
  kInterrupt,  // waiting sleeps until the drive, the GPU or a copying thread is done
};

struct Report {
  std::size_t bursts = 0;
  std::size_t direct_bytes = 0;
  std::size_t staged_bytes = 0;
  device::Route route;  // of the first bytes that were staged, or else of the last
};

// Moves chains on all engines, in no order within a chain or between them. One thread at a time uses it. Bursts start
// and are finished only inside its calls.
class Queue {
 public:
  using Ticket = std::uint64_t;
  static constexpr int kDeepest = 4096;

  // `depth` bursts are in flight at once.
  Queue(int depth, Completion completion);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  // Waits for the bursts in flight, and starts no more.
  ~Queue();

  Ticket submit(Chain chain);
  // A ticket is spent once either has given its report, or thrown its chain's first error. Nothing of that chain is in
  // flight then.
  std::optional<Report> test(Ticket ticket);
  Report wait(Ticket ticket);
  // The oldest of the finished chains, once there is one. The ticket is not spent.
  Ticket wait_any();

 private:
  struct Job {
    Ticket ticket;
    Chain chain;
    std::size_t in_flight = 0;
    Report report{};
    std::exception_ptr failure{};
  };
  struct Slot;

  void require_unspent(Ticket ticket) const;
  Report spend(Ticket ticket);
  bool progress();
  void pause();
  void start_bursts();
  bool start(Slot& slot);
  void finish(Slot& slot, std::exception_ptr failure = nullptr);
  device::Block take_bounce(const Burst& burst);

  std::size_t depth_;
  Completion completion_;
  Ticket last_ticket_ = 0;
  std::map<Ticket, Job> jobs_;  // until their tickets are spent
  std::deque<Job*> uncut_;
  std::set<Ticket> finished_;

  std::vector<std::unique_ptr<Slot>> slots_;  // as many as were ever in flight at once
  std::vector<Slot*> idle_;
  std::vector<Slot*> on_gpu_;
  std::vector<device::Block> idle_bounces_;
  std::size_t bouncing_ = 0;
  Mover mover_;
};

}  // namespace baton::memory::dma

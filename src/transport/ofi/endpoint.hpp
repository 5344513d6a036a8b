#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "bootstrap/job.hpp"
#include "os/clock.hpp"
#include "os/descriptor.hpp"
#include "transport/ofi/adapter.hpp"
#include "transport/ofi/attendant.hpp"
#include "transport/ofi/guard_policy.hpp"
#include "transport/ofi/link.hpp"
#include "transport/ofi/stall_watch.hpp"

namespace baton::transport::ofi {

// One process's place on the network: what its links to the other members of its job have in common. Any thread may
// call any function. One mutex covers it all, and is taken after any lock of the caller's.
class Endpoint {
 public:
  // Publishes this member's card, as every member must.
  Endpoint(const bootstrap::Job& job, Attendant::Owner owner);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  // Starts the attendant, and with it the calls to the owner.
  void start() { attendant_.start(); }
  void stop() { attendant_.stop(); }

  // Made on first use; the provider connects with the first frame.
  Link& link(int rank);
  // Has the job end if that member falls silent, even though no packet ever passes. It must do the same.
  void keep_in_touch(int rank);

  enum class Polled : std::uint8_t {
    kIdle,
    kStalled,  // the provider refused something, and may not tell when to try again
    kActive,
  };
  // Sends what is held back, and takes in what has arrived.
  Polled poll();
  // Calls `visit` with the rank of each link that has packets or finished copies, or that asked for it.
  template <class Visit>
  void scan(Visit visit) {
    for (std::size_t count = visits_due_.load(std::memory_order_relaxed); count > 0; --count) {
      const Link* link = next_to_visit();
      if (link == nullptr) return;
      visit(link->peer());
    }
  }
  // Sleeps until it is time to poll, or the other descriptor is readable, or the time is up. Returns true for the
  // first.
  bool await(const os::Descriptor& other, os::Nanoseconds timeout);

  // Call after starting something that should go on if the program now computes.
  void expect_absence() { attendant_.expect_absence(os::now()); }
  // Call as a thread of the program starts (+1) and stops (-1) sleeping in await().
  void count_sleeper(int change) { attendant_.count_sleeper(change); }

  // Tells every peer in use that this process may exit. Call between polls until it returns true.
  bool leave(os::Nanoseconds waited);
  void come_back();

  // How many guards follow each link's last message: none unless the network loses packets.
  [[nodiscard]] int guards() const { return guards_.load(std::memory_order_relaxed); }

  static void count_dropped();

 private:
  friend class Attendant;
  friend class Link;
  friend class Registration;

  // Of an endpoint on InfiniBand or RoCE.
  struct Loss {
    Adapter adapter;
    GuardPolicy policy;
    StallWatch stalls;
    std::uint64_t operations = 0;  // that the policy has not been told of
    os::Nanoseconds next_reading = 0;
    os::Nanoseconds next_look = 0;
  };
  void watch_for_loss(const bootstrap::Job& job);

  // For the attendant, which calls them without the mutex.
  Polled poll_quietly();
  bool push_held();
  bool needs_attention();
  // These two return when they are next due.
  os::Nanoseconds check_peers(os::Nanoseconds now);
  os::Nanoseconds check_for_loss(os::Nanoseconds now);

  const Link* next_to_visit();
  Card card_of(int rank);
  void drain();

  // The rest need the mutex.
  Link& add_link(int rank, const Card& card);
  void push_all();
  bool take_completions();
  void complete(const Completion& completion);
  void take_frame(FrameBuffer& frame);
  void post_receives();
  std::string find_fault(os::Nanoseconds now);

  bool continue_burst();
  void hold(Link& link);
  void finish_sending();
  void push_later(Link& link);
  void visit_later(Link& link);
  void look_again_by(os::Nanoseconds time);
  void note_broken(Link& link);

  [[nodiscard]] bool wants_completions() const;
  void note_submitted(int peer);
  void note_completed(int peer);

  int rank_;
  std::shared_ptr<bootstrap::Exchange> exchange_;
  Card card_{};

  std::mutex mutex_;
  Fabric fabric_;
  FramePool frames_;
  std::vector<std::unique_ptr<Link>> links_;  // by rank
  std::vector<Link*> made_;
  std::vector<Link*> unpushed_;
  std::deque<Link*> to_visit_;
  std::atomic<std::size_t> visits_due_{0};
  int receives_posted_ = 0;
  int kept_in_place_ = 0;  // frames that wait to be read in the buffers that they landed in
  int pushes_since_poll_ = 0;

  // A burst is a run of sends with no poll and hardly any time between them.
  std::uint64_t burst_ = 0;
  os::Nanoseconds last_send_ = 0;
  os::Nanoseconds holding_since_ = 0;  // 0 while nothing is held back

  os::Nanoseconds next_release_ = 0;  // of something on a SlowWire, or 0

  os::Nanoseconds timeout_;  // 0 for none
  os::Nanoseconds next_beat_ = 0;
  std::deque<std::pair<Link*, os::Nanoseconds>> broken_;  // each with the time at which it ends the job

  std::optional<Loss> loss_;
  std::atomic<int> guards_{0};  // the policy's

  Attendant attendant_;
};

}  // namespace baton::transport::ofi

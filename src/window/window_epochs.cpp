// The three ways to synchronise a window: fences, post and start, and locks.
#include <algorithm>
#include <exception>
#include <utility>

#include "collective/collective.hpp"
#include "message/engine.hpp"
#include "window/window.hpp"

namespace baton::window {
namespace {

#ifdef __x86_64__
constexpr bool kAtomicsAreFences = true;
#else
constexpr bool kAtomicsAreFences = false;
#endif

constexpr std::uint32_t kCallsPerProgress = 256;
constexpr std::uint32_t kCallsPerProgressIfCrowded = 16;

// An operation that failed at its target is reported when its epoch ends. The epoch must end all the same, or other
// ranks would wait for ever.
class DeferredFailure {
 public:
  template <class Work>
  void attempt(Work work) {
    try {
      work();
    } catch (const Error&) {
      if (!first_) first_ = std::current_exception();
    }
  }
  void report() const {
    if (first_) std::rethrow_exception(first_);
  }

 private:
  std::exception_ptr first_;
};

}  // namespace

// ---- The access epoch

void Window::refuse_in_epoch() const {
  const char* opener = epoch_ == Epoch::kStarted ? "MPI_Win_start"
                       : epoch_ == Epoch::kLocks ? "MPI_Win_lock"
                                                 : "MPI_Win_lock_all";
  refuse(Mistake::kEpoch, "the epoch that {} began is still open", opener);
}

// A fence may begin an epoch that the program never uses, so any other can take its place. Under epoch_lock_.
void Window::begin(Epoch epoch) {
  if (epoch_ != Epoch::kNone && epoch_ != Epoch::kFence) refuse_in_epoch();
  epoch_ = epoch;
}

void Window::require_no_epoch() const {
  if (epoch_ != Epoch::kNone && epoch_ != Epoch::kFence) refuse_in_epoch();
  if (completions_) refuse(Mistake::kEpoch, "the epoch that MPI_Win_post began is still open");
}

void Window::require_access(Target& target) {
  const Hold hold = target.hold;
  if (hold >= Hold::kPosted) return;  // by another thread, just now
  if (hold == Hold::kStarted) {
    engine().wait(*target.post);
    target.hold = Hold::kPosted;
    return;
  }
  if (epoch_ == Epoch::kStarted) refuse(Mistake::kEpoch, "rank {} is not in the group of MPI_Win_start", target.rank);
  if (epoch_ == Epoch::kLocks) refuse(Mistake::kEpoch, "rank {} has not been locked", target.rank);
  refuse(Mistake::kEpoch,
         "no epoch is open: call MPI_Win_fence, MPI_Win_start, MPI_Win_lock or MPI_Win_lock_all first");
}

void Window::complete_all(Completion completion) {
  DeferredFailure failure;
  if (uses_couriers_) {
    std::vector<Courier*> couriers;
    {
      const std::lock_guard lock(meeting_);
      for (const auto& target : targets_.all()) couriers.push_back(&target->courier);
    }
    if (completion == Completion::kAtTarget) std::ranges::for_each(couriers, &Courier::ask_to_confirm);
    for (Courier* courier : couriers) failure.attempt([&] { courier->await(); });
  }
  order_memory(completion);
  services_.note_synchronisation();
  failure.report();
}

void Window::make_progress_now_and_then() {
  if (try_skip_progress()) return;
  calls_before_progress_ = engine().crowded() ? kCallsPerProgressIfCrowded : kCallsPerProgress;
  engine().poll();
}

// ---- Fences

void Window::fence(bool ends_epoch, bool begins_epoch) {
  require_no_epoch();
  DeferredFailure failure;
  failure.attempt([&] { complete_all(Completion::kAtTarget); });
  if (ends_epoch || begins_epoch) collective::barrier(comm_.team(), "MPI_Win_fence");
  services_.note_synchronisation();
  epoch_ = begins_epoch ? Epoch::kFence : Epoch::kNone;
  failure.report();
}

// ---- Post and start. An origin waits for a target's post only when it first accesses that target.

std::vector<int> Window::ranks_of(const communicator::Group& members) const {
  std::vector<int> ranks(members.size());
  for (int member = 0; member < members.size(); ++member) {
    ranks[member] = comm_.rank_of(members.peer(member));
    if (ranks[member] == communicator::kNoRank) {
      refuse(Mistake::kGroup, "rank {} of group is not a member of the window", member);
    }
  }
  return ranks;
}

void Window::signal(int rank, std::int32_t tag) { dispatch(engine(), {context(), tag, comm_.peer(rank)}, {}); }

message::Request* Window::expect_signal(int rank, std::int32_t tag) {
  return engine().start_receive({context(), tag, comm_.peer(rank)}, {});
}

void Window::post(const communicator::Group& origins, bool checked) {
  const std::vector<int> ranks = ranks_of(origins);
  const os::Guard guard(epoch_lock_);
  if (completions_) refuse(Mistake::kEpoch, "the epoch that MPI_Win_post began is still open");
  completions_.emplace();
  services_.note_synchronisation();
  for (const int rank : ranks) {
    if (checked) signal(rank, kPostTag);
    completions_->push_back(expect_signal(rank, kCompleteTag));
  }
}

void Window::start(const communicator::Group& targets, bool checked) {
  std::vector<Target*> started;
  for (const int rank : ranks_of(targets)) started.push_back(&target(rank));
  const os::Guard guard(epoch_lock_);
  begin(Epoch::kStarted);
  started_ = std::move(started);
  for (Target* other : started_) {
    if (checked) other->post = expect_signal(other->rank, kPostTag);
    other->hold = checked ? Hold::kStarted : Hold::kPosted;
  }
}

void Window::complete() {
  if (epoch_ != Epoch::kStarted) refuse(Mistake::kEpoch, "MPI_Win_start has not been called");
  DeferredFailure failure;
  failure.attempt([&] { complete_all(Completion::kAtTarget); });
  for (const Target* other : started_) signal(other->rank, kCompleteTag);
  for (Target* other : started_) {
    if (other->post != nullptr) {
      engine().wait(*other->post);
      engine().release(std::exchange(other->post, nullptr));
    }
    other->hold = Hold::kNone;
  }
  const os::Guard guard(epoch_lock_);
  epoch_ = Epoch::kNone;
  failure.report();
}

bool Window::end_exposure(bool wait) {
  if (!completions_) refuse(Mistake::kEpoch, "MPI_Win_post has not been called");
  const auto ended = [&] {
    for (; !completions_->empty() && completions_->back()->done(); completions_->pop_back()) {
      engine().release(completions_->back());
    }
    return completions_->empty();
  };
  if (wait) {
    engine().wait_until(ended);
  } else if (!engine().test(ended)) {
    return false;
  }
  services_.note_synchronisation();
  const os::Guard guard(epoch_lock_);
  completions_.reset();
  return true;
}

// ---- Locks

void Window::lock(int rank, LockMode mode, bool checked) {
  Target& other = target(rank);
  {
    const os::Guard guard(epoch_lock_);
    if (epoch_ != Epoch::kLocks) begin(Epoch::kLocks);
    if (other.hold != Hold::kNone) refuse(Mistake::kEpoch, "rank {} is locked already", rank);
    other.hold = Hold::kLocking;
    ++locks_held_;
  }
  if (checked && other.seat != nullptr) {
    Lock(locks_, *other.seat, mode).take(engine());
  } else if (checked) {
    retry(engine(), [&] { return other.courier.ask_to_lock(mode)->await_grant(); });
  }
  services_.note_synchronisation();
  other.hold = !checked ? Hold::kUnchecked : mode == LockMode::kShared ? Hold::kShared : Hold::kExclusive;
}

void Window::unlock(int rank) {
  Target& other = target(rank);
  const Hold hold = other.hold;
  if (epoch_ == Epoch::kLockAll) refuse(Mistake::kEpoch, "the epoch of MPI_Win_lock_all ends with MPI_Win_unlock_all");
  if (hold < Hold::kShared) refuse(Mistake::kEpoch, "rank {} has not been locked", rank);
  const LockMode mode = hold == Hold::kShared ? LockMode::kShared : LockMode::kExclusive;
  const bool by_order = other.seat == nullptr && hold != Hold::kUnchecked;
  services_.note_synchronisation();
  DeferredFailure failure;
  if (by_order) {
    failure.attempt([&] { other.courier.await(); });  // the target may still be reading its window for a get
    other.courier.ask_to_unlock(mode);
  } else {
    if (other.served) failure.attempt([&] { other.courier.flush(); });
    if (hold == Hold::kUnchecked || !kAtomicsAreFences) order_memory();
    if (hold != Hold::kUnchecked) Lock(locks_, *other.seat, mode).release();
  }
  {
    const os::Guard guard(epoch_lock_);
    other.hold = Hold::kNone;
    if (--locks_held_ == 0) epoch_ = Epoch::kNone;
  }
  if (by_order) failure.attempt([&] { other.courier.await(); });
  failure.report();
  make_progress_now_and_then();
}

// All or none, so that nobody waits long while holding some. The other nodes are asked at once, through their hosts.
bool Window::try_lock_nodes() {
  Lock(locks_, *own_seat_, LockMode::kWholeNode).take(engine());
  std::vector<os::Ref<Errand>> answers;
  answers.reserve(other_hosts_.size());
  for (const int host : other_hosts_) answers.push_back(target(host).courier.ask_to_lock(LockMode::kWholeNode));
  std::vector<int> granted;
  for (std::size_t node = 0; node < answers.size(); ++node) {
    if (answers[node]->await_grant()) granted.push_back(other_hosts_[node]);
  }
  if (granted.size() == answers.size()) return true;
  unlock_nodes(granted);
  return false;
}

// This node, and those of the hosts.
void Window::unlock_nodes(std::span<const int> hosts) {
  Lock(locks_, *own_seat_, LockMode::kWholeNode).release();
  for (const int host : hosts) target(host).courier.ask_to_unlock(LockMode::kWholeNode);
  for (const int host : hosts) target(host).courier.await();
}

void Window::lock_all(bool checked) {
  {
    const os::Guard guard(epoch_lock_);
    begin(Epoch::kLockAll);
    all_checked_ = checked;
  }
  if (checked) retry(engine(), [&] { return try_lock_nodes(); });
  services_.note_synchronisation();
}

void Window::unlock_all() {
  if (epoch_ != Epoch::kLockAll) refuse(Mistake::kEpoch, "MPI_Win_lock_all has not been called");
  DeferredFailure failure;
  failure.attempt([&] { complete_all(Completion::kAtTarget); });
  if (all_checked_) unlock_nodes(other_hosts_);
  epoch_ = Epoch::kNone;
  failure.report();
  make_progress_now_and_then();
}

void Window::flush(std::optional<int> rank, Completion completion) {
  if (epoch_ != Epoch::kLocks && epoch_ != Epoch::kLockAll) {
    refuse(Mistake::kEpoch, "a flush needs an epoch that MPI_Win_lock or MPI_Win_lock_all began");
  }
  if (rank) {
    Target& other = target(*rank);
    if (!is_passive(other)) refuse(Mistake::kEpoch, "rank {} has not been locked", *rank);
    if (other.served && completion == Completion::kAtTarget) other.courier.ask_to_confirm();
    if (other.served) other.courier.await();
    order_memory();
  } else {
    complete_all(completion);
  }
  make_progress_now_and_then();
}

}  // namespace baton::window

#include "api/clique/rota.hpp"

#include <algorithm>
#include <utility>

#include "os/lock.hpp"
#include "os/thread.hpp"

namespace baton::clique {
namespace {

// The first follows progress on a chore, and naps grow from there.
constexpr os::Nanoseconds kShortestNap = 50 * os::kMicrosecond;
constexpr os::Nanoseconds kUsualNap = os::kMillisecond;
constexpr os::Nanoseconds kIdleBeforeParking = 20 * os::kMillisecond;

}  // namespace

bool Rota::Item::outcome() const {
  if (failure_) std::rethrow_exception(failure_);
  return done_;
}

bool Rota::Item::test() {
  const Lock lock(rota_->mutex_);
  return outcome();
}

// With a limit it leaves the work to the thread, since a task cannot be put down half done.
bool Rota::Item::wait(os::Nanoseconds limit) {
  Lock lock(rota_->mutex_);
  if (limit != kForEver && !done_) {
    rota_->wanted_.notify_one();
    rota_->turn_ended_.wait_for(lock, std::chrono::nanoseconds(limit), [&] { return done_; });
  }
  while (limit == kForEver && !done_) rota_->can_run_next() ? rota_->run_next(lock) : rota_->turn_ended_.wait(lock);
  return outcome();
}

Rota::Turn::Turn(Rota& rota) : rota_(rota) {
  Lock lock(rota.mutex_);
  if (rota.busy_ || !rota.queue_.empty()) {
    const auto place = os::make_ref<Item>(nullptr, nullptr, Urgency::kWithinANap);
    rota.queue_.push_back(place);
    while (rota.busy_ || rota.queue_.front().get() != place.get()) {
      rota.can_run_next() ? rota.run_next(lock) : rota.turn_ended_.wait(lock);
    }
    rota.queue_.pop_front();
  }
  rota.busy_ = true;
}

Rota::Turn::~Turn() {
  const Lock lock(rota_.mutex_);
  rota_.end_turn();
}

bool Rota::can_run_next() const { return !busy_ && !queue_.empty() && queue_.front()->task_; }

void Rota::run_next(Lock& lock) {
  const os::Ref<Item> item = std::move(queue_.front());
  queue_.pop_front();
  busy_ = true;
  std::exception_ptr failure;
  lock.unlock();
  try {
    std::exchange(item->task_, nullptr)();
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  item->failure_ = failure;
  item->done_ = true;
  end_turn();
}

void Rota::end_turn() {
  busy_ = false;
  turn_ended_.notify_all();
  if (!queue_.empty() && queue_.front()->urgency_ == Urgency::kAtOnce) wanted_.notify_one();
}

os::Ref<Work> Rota::start(std::function<void()> task, Urgency urgency) {
  const auto item = os::make_ref<Item>(shared_from_this(), std::move(task), urgency);
  const Lock lock(mutex_);
  engage(busy_ ? Urgency::kWithinANap : urgency);
  queue_.push_back(item);
  return item;
}

void Rota::expect_chores() {
  const Lock lock(mutex_);
  engage(Urgency::kWithinANap);
  has_chores_ = true;
}

void Rota::engage(Urgency urgency) {
  engaged_ = true;
  if (!thread_.joinable()) {
    os::prepare_for_threads();
    thread_ = os::start_thread("baton-group", [this] { serve(); });
  } else if (parked_ || urgency == Urgency::kAtOnce) {
    wanted_.notify_one();
  }
}

void Rota::close() {
  run([] {});
  {
    const Lock lock(mutex_);
    closing_ = true;
  }
  wanted_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Rota::serve() {
  bootstrap::keep_apart_from_peers(job_);
  os::Nanoseconds engaged_at = 0;
  os::Nanoseconds nap = kUsualNap;
  for (Lock lock(mutex_); !closing_;) {
    if (can_run_next()) {
      run_next(lock);
      continue;
    }
    if (std::exchange(engaged_, false)) engaged_at = os::now();
    parked_ = !has_chores_ && queue_.empty() && os::now() - engaged_at > kIdleBeforeParking;
    if (parked_) {
      wanted_.wait(lock);
    } else {
      wanted_.wait_for(lock, std::chrono::nanoseconds(nap));
    }
    parked_ = false;
    nap = std::min(2 * nap, kUsualNap);

    for (message::Step step = message::Step::kProgressed; has_chores_ && step == message::Step::kProgressed;) {
      has_chores_ = false;
      lock.unlock();
      step = chores_();
      lock.lock();
      has_chores_ |= step != message::Step::kFinished;
      if (step == message::Step::kProgressed) nap = kShortestNap;
      if (closing_ || can_run_next()) break;
    }
  }
}

}  // namespace baton::clique

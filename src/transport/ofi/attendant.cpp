#include "transport/ofi/attendant.hpp"

#include <poll.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cstdlib>

#include "os/error.hpp"
#include "os/lock.hpp"
#include "os/thread.hpp"
#include "transport/ofi/endpoint.hpp"

namespace baton::transport::ofi {
namespace {

// Setting the alarm is a system call, so one that is at least half as far off is left as it is.
constexpr os::Nanoseconds kAlarmAfter = 100 * os::kMicrosecond;
constexpr os::Nanoseconds kShortestNap = 200 * os::kMicrosecond;
constexpr os::Nanoseconds kLongestNap = 4 * os::kMillisecond;

// libfabric's destructor runs after exit handlers, and must find no thread inside it.
class Running {
 public:
  static Running& list() {
    static Running& running = *new Running;
    return running;
  }
  void add(Attendant& attendant) {
    const std::lock_guard lock(mutex_);
    attendants_.push_back(&attendant);
  }
  void remove(Attendant& attendant) {
    const std::lock_guard lock(mutex_);
    std::erase(attendants_, &attendant);
  }

 private:
  Running() { std::atexit(stop_all); }
  static void stop_all() {
    Running& running = list();
    if (getpid() != running.process_) return;  // a forked child has no such threads
    const std::lock_guard lock(running.mutex_);
    for (Attendant* attendant : running.attendants_) attendant->stop();
  }

  pid_t process_ = getpid();
  std::mutex mutex_;
  std::vector<Attendant*> attendants_;
};

timespec to_timespec(os::Nanoseconds time) { return {time / os::kSecond, time % os::kSecond}; }

}  // namespace

Attendant::Attendant(Endpoint& endpoint, Owner owner)
    : endpoint_(endpoint),
      owner_(std::move(owner)),
      alarm_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)),
      nap_(kShortestNap) {
  if (!alarm_) fail_with_errno("cannot make a timer");
  Running::list().add(*this);
}

Attendant::~Attendant() {
  Running::list().remove(*this);
  stop();
}

void Attendant::start() {
  os::prepare_for_threads();
  thread_ = os::start_thread("baton-network", [this] {
    try {
      run();
    } catch (const std::exception& error) {
      owner_.give_up(error.what());
    }
  });
}

void Attendant::stop() {
  if (!thread_.joinable()) return;
  stopping_.store(true);
  set_alarm(1);
  thread_.join();
}

bool Attendant::expect_absence(os::Nanoseconds now) {
  present_.store(false, std::memory_order_relaxed);
  if (alarm_at_.load(std::memory_order_relaxed) - now > kAlarmAfter / 2) return false;
  set_alarm(now + kAlarmAfter);
  return true;
}

// While the program sleeps on the network there is no need for naps, so it must say when it gets up.
void Attendant::count_sleeper(int change) {
  sleepers_.fetch_add(change);
  if (change < 0 && dozing_.exchange(false)) set_alarm(os::now() + kAlarmAfter);
}

void Attendant::set_alarm(os::Nanoseconds at) {
  alarm_at_.store(at, std::memory_order_relaxed);
  const itimerspec setting{{}, to_timespec(at)};
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Attendant::run() {
  for (;;) {
    std::uint64_t rings = 0;
    if (read(alarm_.get(), &rings, sizeof rings) > 0) nap_ = kShortestNap;
    if (stopping_.load()) return;
    const os::Nanoseconds now = os::now();
    const os::Nanoseconds due = std::min(endpoint_.check_peers(now), endpoint_.check_for_loss(now));
    const os::Nanoseconds limit = std::max<os::Nanoseconds>(due - now, 0);
    if (present_.exchange(false, std::memory_order_relaxed) || owner_.is_waiting()) {
      stand_by(limit);
    } else {
      stand_in(limit);
    }
  }
}

void Attendant::stand_by(os::Nanoseconds limit) {
  const bool pushed = endpoint_.push_held();
  if (!pushed && endpoint_.poll_quietly() == Endpoint::Polled::kActive) owner_.wake();
  dozing_.store(true);
  if (!pushed || sleepers_.load() == 0) {
    dozing_.store(false);
    limit = std::min(limit, nap_);
  }
  nap_ = std::min(4 * nap_, kLongestNap);
  pollfd entry{alarm_.get(), POLLIN, 0};
  const timespec time = to_timespec(limit);
  ppoll(&entry, 1, &time, nullptr);
}

void Attendant::stand_in(os::Nanoseconds limit) {
  const Endpoint::Polled polled = endpoint_.poll_quietly();
  if (polled == Endpoint::Polled::kActive) owner_.wake();
  limit = std::min(limit, owner_.help(endpoint_.needs_attention()));
  if (polled == Endpoint::Polled::kActive || limit == 0) return;
  if (polled == Endpoint::Polled::kStalled) {
    limit = std::min(limit, nap_);
    nap_ = std::min(2 * nap_, kLongestNap);
  }
  endpoint_.await(alarm_, limit);
}

}  // namespace baton::transport::ofi

#include "message/waiting.hpp"

#include <sched.h>

#include <algorithm>

#include "bootstrap/guardian.hpp"
#include "bootstrap/job.hpp"
#include "os/settings.hpp"

namespace baton::message {
namespace {

// After this, give way to whatever else wants the core: other threads of the program, or another job.
constexpr os::Nanoseconds kSpinFor = 100 * os::kMicrosecond;
// A waker does not fence, so it can miss a sleeper whose flag it read while its own packet was still in its store
// buffer. That window is far shorter than this first nap, after which the sleeper looks again.
constexpr os::Nanoseconds kFirstNap = 100 * os::kMicrosecond;
constexpr os::Nanoseconds kLongestNap = Vigil::kRound;
// Waking takes tens of microseconds. A program whose sleeps are all shorter than this is better off awake.
constexpr os::Nanoseconds kShortSleep = 10 * os::kMillisecond;
constexpr int kShortSleepsThatTeach = 4;

os::Setting spin("BATON_SPIN_MICROSECONDS", os::Setting::Type::kNumber, "1000",
                 "How long a waiting rank stays awake with nothing to do before it sleeps.");
os::Counter sleeps("sleeps", "Times that a waiting rank went to sleep.");

os::Nanoseconds least_time_awake() { return std::min<std::int64_t>(spin.number(), 1LL << 50) * os::kMicrosecond; }

// A yield to a process that computes lasts for its whole time slice, whereas a sleeper that is woken takes the core
// back at once. So after slow yields the process sleeps in their place, for longer each time that they are slow again.
// The ban grows only while waits are frequent: after long steps of the job's own, it would hold up the short ones.
class Yields {
 public:
  // False if the caller should sleep instead.
  bool try_yield(os::Nanoseconds now) {
    if (now < banned_until_) {
      refusals_ = refusals_ + 1;
      return false;
    }
    sched_yield();
    const os::Nanoseconds after = os::now();
    if (after - now > kSlow) {
      banned_until_ = after + std::min<os::Nanoseconds>(next_ban_, kShortestBan + refusals_ * kBanPerRefusal);
      refusals_ = 0;
      next_ban_ = std::clamp(4 * next_ban_, kShortestBan, kLongestBan);
      quick_ones_ = 0;
    } else if (next_ban_ != 0) {
      quick_ones_ = quick_ones_ + 1;
      if (quick_ones_ >= kQuickOnesThatPardon) next_ban_ = 0;
    }
    return true;
  }

 private:
  static constexpr os::Nanoseconds kSlow = 500 * os::kMicrosecond;
  static constexpr os::Nanoseconds kShortestBan = 2 * os::kMillisecond;
  static constexpr os::Nanoseconds kLongestBan = 128 * os::kMillisecond;
  static constexpr os::Nanoseconds kBanPerRefusal = 100 * os::kMicrosecond;
  static constexpr int kQuickOnesThatPardon = 8;

  os::Relaxed<os::Nanoseconds> banned_until_;
  os::Relaxed<os::Nanoseconds> next_ban_;
  os::Relaxed<int> quick_ones_;  // since the last slow one
  os::Relaxed<int> refusals_;    // in the last ban
};
Yields yields;

// Looks, and naps for longer each time, until a look finds something or `woken_within` is true.
void nap_until(const std::function<Step()>& look, const std::function<bool(os::Nanoseconds)>& woken_within) {
  for (os::Nanoseconds nap = kFirstNap;; nap = std::min(nap * 64, kLongestNap)) {
    const Step step = look();
    if (step == Step::kPolling) nap = kFirstNap;
    if (step == Step::kProgressed || woken_within(nap)) return;
  }
}

}  // namespace

bool Backoff::pause_by_clock() {
  const os::Nanoseconds now = os::now();
  if (idle_since_ == 0) idle_since_ = now;
  if (now - idle_since_ >= awake_for_) return false;
  yielding_ = crowded_ || now - idle_since_ > kSpinFor;
  return !yielding_ || yields.try_yield(now);
}

Bedroom::Bedroom(const bootstrap::Job& job, bool crowded)
    : job_(job), crowded_(crowded), awake_for_(least_time_awake()) {}

void Bedroom::sleep(const Sleeper& sleeper) {
  std::unique_lock lock(mutex_);
  if (occupied_) {
    const std::uint64_t risings = risings_;
    lock.unlock();
    const auto look_once = [&] { return look(sleeper); };
    return nap_until(look_once, [&](os::Nanoseconds nap) {
      std::unique_lock again(mutex_);
      return first_got_up_.wait_for(again, std::chrono::nanoseconds(nap), [&] { return risings_ != risings; });
    });
  }
  occupied_ = true;
  lock.unlock();
  const auto get_up = [&] {
    sleeper.tell_peers(false);
    lock.lock();
    occupied_ = false;
    ++risings_;
    first_got_up_.notify_all();
  };
  try {
    sleep_on_doorbell(sleeper);
  } catch (...) {
    get_up();
    throw;
  }
  get_up();
}

Step Bedroom::look(const Sleeper& sleeper) const {
  if (job_.guardian != nullptr) {
    job_.guardian->attend([&] {
      bootstrap::WaitReport report;
      describe_wait(sleeper.explain, report);
      return report;
    });
  }
  return sleeper.look();
}

void Bedroom::sleep_on_doorbell(const Sleeper& sleeper) {
  sleeps.add();
  const os::Nanoseconds start = os::now();
  sleeper.tell_peers(true);
  Vigil vigil(job_, sleeper.reach, sleeper.explain, start);
  const auto look_and_note = [&] {
    const Step step = look(sleeper);
    if (step != Step::kProgressed) vigil.note(step);
    return step;
  };
  nap_until(look_and_note, sleeper.await);
  learn(os::now() - start);
}

void Bedroom::learn(os::Nanoseconds slept) {
  short_sleeps_ = slept < kShortSleep ? std::min(short_sleeps_ + 1, kShortSleepsThatTeach) : 0;
  const bool stay_up = short_sleeps_ == kShortSleepsThatTeach && !crowded_ && spin.number() != 0;
  awake_for_ = least_time_awake() + (stay_up ? kShortSleep : 0);
}

}  // namespace baton::message

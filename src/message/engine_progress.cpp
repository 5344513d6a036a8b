// The event loop, and waiting on it.
#include <sched.h>

#include <algorithm>

#include "message/engine.hpp"
#include "trace/participant.hpp"

namespace baton::message {
namespace {

using transport::shm::Seat;

constexpr std::uint32_t kRoundsPerTidy = 1024;
constexpr os::Nanoseconds kLeastTimeBetweenTidies = os::kMillisecond;
// Polling this many silent channels costs less than having their peers knock.
constexpr int kAlwaysWatched = 8;

}  // namespace

Step Engine::progress(Effort effort) {
  Step step = Step::kIdle;
  {
    const os::Section section;
    directory_.for_each_group([&](Directory::Group& group) {
      const auto knocked = [&](Seat seat) {
        Peer& from = peer(group.ids[seat.member], seat.lane);
        const os::Hold hold(from.lock);
        from.channel.shared().watch();
      };
      const auto visit = [&](Seat seat) {
        Peer& other = *find_peer(group.ids[seat.member], seat.lane);
        if (!other.busy && other.channel.shared().next() == nullptr) return;
        const std::unique_lock hold(other.lock, std::try_to_lock);
        step = std::max(step, hold ? other.advance(effort) : Step::kPolling);
      };
      group.port.scan(knocked, visit);
    });
    if (network_) [[unlikely]] {
      step = std::max(step, progress_network(effort));
    }
  }
  if (!tasks_.empty()) step = std::max(step, tasks_.advance(effort));
  if (step == Step::kProgressed) wake_other_threads();
  rounds_ = rounds_ + 1;
  if (rounds_ % kRoundsPerTidy == 0 && effort != Effort::kHelper) [[unlikely]] {
    tidy();
  }
  return step;
}

// A program that spins on a test would otherwise keep the core from the very rank that it is waiting for.
bool Engine::poll() {
  if (progress(Effort::kTest) == Step::kProgressed) return true;
  if (crowded_) sched_yield();
  return false;
}

Step Engine::help() {
  try {
    const trace::Acting acting(job_.participant, trace::Acting::kInBackground);
    return home().is_waiting() ? Step::kIdle : progress(Effort::kHelper);
  } catch (const std::exception&) {
    return Step::kIdle;  // out of memory, say: the program's next call meets the same, and can report it
  }
}

template <class Test>
bool Engine::any_watched_peer(Test test) {
  const os::Section section;
  bool found = false;
  directory_.for_each_group([&](Directory::Group& group) {
    group.port.for_each_watched([&](Seat seat) {
      Peer& other = *find_peer(group.ids[seat.member], seat.lane);
      const os::Hold hold(other.lock);
      found |= test(other);
    });
  });
  return found;
}

void Engine::tidy_devices() {
  const os::Section section;
  directory_.for_each_group([&](Directory::Group& group) {
    for (const PeerId id : group.ids) {
      for (int lane = 0; lane < group.port.segment().lanes(); ++lane) {
        Peer* other = find_peer(id, lane);
        if (other == nullptr) continue;
        const os::Hold hold(other->lock);
        if (!other->devices.in_use()) continue;
        other->devices.tidy();
        other->note_work();
      }
    }
  });
}

void Engine::tidy() {
  if (DeviceMover::tidying_is_due()) tidy_devices();
  int watched = 0;
  directory_.for_each_group([&](Directory::Group& group) { watched += group.port.watched_count(); });
  bool any_abandoned = false;
  {
    const os::Guard guard(lock_);
    any_abandoned = !abandoned_.empty();
    if (watched <= kAlwaysWatched && !any_abandoned) return;
    const os::Nanoseconds now = os::now();
    if (now - tidied_at_ < kLeastTimeBetweenTidies) return;
    tidied_at_ = now;
  }
  if (any_abandoned) release_abandoned();
  if (watched <= kAlwaysWatched) return;
  any_watched_peer([](Peer& other) {
    if (!other.busy) other.channel.shared().age();
    return false;
  });
}

void Engine::wait(const Request& request) {
  wait_until([&] { return request.done(); }, [&](Awaited& awaited) { awaited.add(request); });
}

void Engine::add(os::Ref<Task> task) {
  tasks_.add(std::move(task));
  if (network_) expect_absence();
  wake_other_threads();
}

bool Engine::sleep(const std::function<bool()>& done, const Explain& explain) {
  bool finished = false;
  using transport::shm::Sleep;
  const auto tell_peers = [&](bool asleep) {
    const auto wants_room = [](Peer& other) { return other.sender.wants_room() || !other.outbox.empty(); };
    const Sleep state = !asleep                        ? Sleep::kAwake
                        : any_watched_peer(wants_room) ? Sleep::kUntilPacketOrRoom
                                                       : Sleep::kUntilPacket;
    directory_.for_each_group([&](Directory::Group& group) { group.port.set_sleep(state); });
  };
  const auto look = [&] {
    const Step step = progress(Effort::kWait);
    finished = done();
    return finished ? Step::kProgressed : step;
  };
  const auto await = [this](os::Nanoseconds limit) { return await_ring(limit); };
  const Reach reach = network_ ? Reach::kNetwork : directory_.group_count() > 1 ? Reach::kOtherJobs : Reach::kOwnNode;
  bedroom_.sleep({tell_peers, look, await, explain, reach});
  return finished;
}

void Engine::drain() {
  helper_.stop();
  const auto unsent = [](const Request* request) {
    return request->is(Request::State::kQueued) || request->is(Request::State::kAnnounced);
  };
  wait_until([&] {
    if (any_watched_peer([](Peer& other) { return other.unfinished(); })) return false;
    const os::Guard guard(lock_);
    return std::none_of(abandoned_.begin(), abandoned_.end(), unsent);
  });
  if (network_) leave_network();
  release_abandoned();
}

}  // namespace baton::message

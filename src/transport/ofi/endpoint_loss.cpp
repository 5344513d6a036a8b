// The endpoint's part in finding that an RDMA network loses packets; docs/loss.md tells the story.
#include <algorithm>

#include "os/settings.hpp"
#include "trace/recorder.hpp"
#include "transport/ofi/endpoint.hpp"

namespace baton::transport::ofi {
namespace {

os::Setting mode("BATON_NETWORK_GUARDS", os::Setting::Type::kChoice, "auto",
                 "On InfiniBand and RoCE, follow a peer's last message with zero-byte writes, so that its loss is "
                 "mended without a timeout; auto does so once loss shows.",
                 "auto|on|off");
os::Counter stalls("network_stalls", "Times that a peer on RDMA acknowledged nothing for 45 ms or more.");

constexpr os::Nanoseconds kBetweenReadings = os::kSecond;

}  // namespace

void Endpoint::watch_for_loss(const bootstrap::Job& job) {
  if (!fabric_.provider().starts_with("verbs")) return;
  std::optional<Adapter> adapter = Adapter::at("/sys/class/infiniband/" + fabric_.device());
  if (!adapter) return;
  const GuardPolicy policy(static_cast<GuardPolicy::Mode>(mode.number()),
                           adapter->bytes_per_second() / job.ranks_on_machine());
  loss_.emplace(Loss{*std::move(adapter), policy, StallWatch(job.size)});
  guards_.store(policy.guards(), std::memory_order_relaxed);
}

// Where the adapter would show the loss, short frames on a clean link are spared the completion.
bool Endpoint::wants_completions() const {
  return loss_ && (guards() != 0 || trace::on() || !loss_->adapter.shows_loss());
}

void Endpoint::note_submitted(int peer) {
  if (!loss_) return;
  ++loss_->operations;
  if (loss_->stalls.idle()) attendant_.expect_absence(os::now());
  loss_->stalls.submitted(peer);
}

void Endpoint::note_completed(int peer) {
  const std::optional<trace::Ticks> since = loss_ ? loss_->stalls.completed(peer) : std::nullopt;
  if (since && trace::on()) trace::note_since(*since, {.kind = trace::Fact::kStall, .peer = peer});
}

// The counters are read outside the mutex: only the attendant uses them.
os::Nanoseconds Endpoint::check_for_loss(os::Nanoseconds now) {
  if (!loss_) return now + Attendant::kNever;
  Loss& loss = *loss_;
  const bool reads = now >= loss.next_reading;
  Adapter::Counts counts = reads ? loss.adapter.read() : Adapter::Counts{};
  if (reads) loss.next_reading = now + kBetweenReadings;

  const std::lock_guard lock(mutex_);
  std::vector<int> stalled;
  if (now >= loss.next_look && !loss.stalls.idle()) {
    loss.next_look = now + StallWatch::kInterval;
    if (take_completions()) attendant_.owner().wake();
    stalled = loss.stalls.look(trace::now_if_on());
    stalls.add(stalled.size());
  }
  // Congestion stalls a peer too. So where the adapter can tell the two apart, a stall only has it asked at once.
  if (!loss.adapter.shows_loss()) {
    counts.losses = std::max<std::uint64_t>(counts.losses, stalled.size());
  } else if (!stalled.empty()) {
    loss.next_reading = now;
  }
  if (reads || !stalled.empty()) {
    const std::uint64_t operations = std::exchange(loss.operations, 0);
    loss.policy.observe(now, counts.losses, std::max(counts.packets, operations));
    // A message that is waiting for its timeout now may yet be rescued.
    if (guards_.exchange(loss.policy.guards(), std::memory_order_relaxed) == 0) {
      for (Link* link : made_) link->guard_again();
    } else {
      for (const int peer : stalled) links_[peer]->guard_again();
    }
  }
  return loss.stalls.idle() ? loss.next_reading : std::min(loss.next_reading, loss.next_look);
}

}  // namespace baton::transport::ofi

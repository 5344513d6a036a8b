// The engine's part in a job that uses the network.
#include <cstdio>

#include "bootstrap/guardian.hpp"
#include "message/engine.hpp"
#include "os/settings.hpp"
#include "transport/ofi/endpoint.hpp"

namespace baton::message {
namespace {

using transport::ofi::Attendant;
using transport::ofi::Endpoint;

enum Transport : std::uint8_t { kByNode, kShm, kOfi };
os::Setting chosen(
    "BATON_TRANSPORT", os::Setting::Type::kChoice, "auto",
    "What carries messages: ofi is the network even within a node, and shm is shared memory even between "
    "fake nodes.",
    "auto|shm|ofi");

// For work that no packet will announce, such as a copy on a GPU.
constexpr os::Nanoseconds kPollingInterval = 200 * os::kMicrosecond;
// A task may be waiting for shared memory, which does not wake the attendant.
constexpr os::Nanoseconds kIntervalForTasks = 2 * os::kMillisecond;

[[noreturn]] void end_job(const std::string& reason) {
  std::fputs(fmt::format("baton: {}\n", reason).c_str(), stderr);
  bootstrap::abort_job(1, bootstrap::Explained::kYes);
}

}  // namespace

bootstrap::FakeNodes fake_nodes_wanted() {
  return chosen.number() == kShm ? bootstrap::FakeNodes::kShareMemory : bootstrap::FakeNodes::kApart;
}

void Engine::NetworkDeleter::operator()(Endpoint* endpoint) const { delete endpoint; }

void Engine::open_network() {
  if (job_.apart && chosen.number() == kShm) {
    fail(Cause::kArgument, "{} is shm, but the job spans {} nodes", chosen.name, job_.nodes);
  }
  network_within_node_ = chosen.number() == kOfi && job_.size > 1 && job_.exchange;
  if (!job_.apart && !network_within_node_) return;

  os::prepare_for_threads();  // before the provider starts any
  const auto attend = [this, allowed = !Helper::forbidden()](bool needed) {
    // Until a second thread enters the engine, its locks cost nothing.
    const Step step = allowed && (needed || !tasks_.empty()) ? help() : Step::kIdle;
    if (step != Step::kIdle) return step == Step::kPolling ? kPollingInterval : 0;
    return allowed && !tasks_.empty() ? kIntervalForTasks : Attendant::kNever;
  };
  const auto give_up = [this](const std::string& reason) {
    job_.guardian != nullptr ? job_.guardian->report_loss(reason) : end_job(reason);
  };
  network_.reset(
      new Endpoint(job_, {[this] { return home().is_waiting(); }, [this] { wake(self()); }, attend, give_up}));
  if (!job_.fake_nodes) watch_neighbouring_nodes();
  network_->start();
}

// The first ranks of the nodes form a ring, so that a node's death is noticed even if nobody has talked to it.
void Engine::watch_neighbouring_nodes() {
  std::vector<PeerId> firsts;
  for (PeerId id = 0; id < job_.size; ++id) {
    if (job_.node_of(id) == std::ssize(firsts)) firsts.push_back(id);
  }
  const int here = job_.node_of(self());
  if (job_.nodes == 1 || firsts[here] != self()) return;
  network_->keep_in_touch(firsts[(here + 1) % job_.nodes]);
  network_->keep_in_touch(firsts[(here + job_.nodes - 1) % job_.nodes]);
}

void Engine::stop_network() { network_->stop(); }

void Engine::expect_absence() { network_->expect_absence(); }

void Engine::come_back() {
  if (network_) network_->come_back();
}

transport::ofi::Link* Engine::link_to(PeerId id) {
  const bool forced = network_within_node_ && id < job_.size && id != self();
  return forced || !directory_.shares_memory_with(id) ? &network_->link(id) : nullptr;
}

// Inside a Section. The attendant polls for itself.
Step Engine::progress_network(Effort effort) {
  const Endpoint::Polled polled = effort == Effort::kHelper ? Endpoint::Polled::kIdle : network_->poll();
  Step step = polled == Endpoint::Polled::kActive    ? Step::kProgressed
              : polled == Endpoint::Polled::kStalled ? Step::kPolling
                                                     : Step::kIdle;
  network_->scan([&](PeerId id) {
    Peer& other = peer(id);
    const os::Hold hold(other.lock);
    step = std::max(step, other.advance(effort));
  });
  return step;
}

// Who moves a large message depends on whether its offer or its envelope has come.
void Engine::catch_up_remotely(Peer& other) {
  network_->poll();
  other.read_packets();
}

void Engine::expect_background_work(PeerId id, std::size_t bytes) {
  if (!network_ || bytes <= kEagerLimit) return expect_background_work(bytes);
  const bool remote = id == kAnyPeer || network_within_node_ || !directory_.shares_memory_with(id);
  if (remote) network_->expect_absence();
  if (!remote || id == kAnyPeer) expect_background_work(bytes);
}

bool Engine::await_ring(os::Nanoseconds limit) {
  if (!network_) return doorbell_.await(limit);
  network_->count_sleeper(1);
  const bool stirred = network_->await(doorbell_.descriptor(), limit);
  network_->count_sleeper(-1);
  return doorbell_.await(0) || stirred;
}

bool Engine::any_remote_peer_unfinished() {
  const os::Section section;
  for (PeerId id = 0; id < job_.size; ++id) {
    Peer* other = peers_[id];
    if (other == nullptr || !other->channel.remote()) continue;
    const os::Hold hold(other->lock);
    if (other->unfinished()) return true;
  }
  return false;
}

// What this process has sent is in its own memory, or its kernel's, until each peer has answered.
void Engine::leave_network() {
  const os::Nanoseconds since = os::now();
  wait_until([&] { return !any_remote_peer_unfinished() && network_->leave(os::now() - since); });
}

}  // namespace baton::message

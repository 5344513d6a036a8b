#include "api/clique/clique.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "api/clique/kept_call.hpp"
#include "api/clique/meeting/hub.hpp"
#include "api/clique/rota.hpp"
#include "api/clique/transfers.hpp"
#include "api/clique/warden.hpp"
#include "collective/collective.hpp"
#include "communicator/construction.hpp"
#include "message/engine.hpp"
#include "os/settings.hpp"

namespace baton::clique {
namespace {

using collective::Pattern;
using communicator::Communicator;

// A shorter collective takes about as long as waking a thread for it would.
constexpr std::size_t kLeastToStartAtOnce = 256 << 10;

void load_settings_once() { [[maybe_unused]] static const bool loaded = (os::load_settings(), true); }

std::size_t bytes_of(const collective::Blocks& blocks) {
  std::size_t bytes = blocks.one().bytes;
  for (const datatype::Buffer& block : blocks.list()) bytes += block.bytes;
  return bytes;
}

// MPI lets a varying block be shorter than its room, and so the engine does. Returns whether any rank's blocks do vary.
bool compare_sizes_at_both_ends(collective::Team& team, const collective::Call& call) {
  struct Notice {
    std::uint64_t bytes : 63;
    std::uint64_t varies : 1;
  };
  const int size = team.size();
  bool varies = false;
  for (int rank = 0; rank < size; ++rank) {
    varies |= call.in[rank].bytes != call.in[0].bytes || call.out[rank].bytes != call.out[0].bytes;
  }
  std::vector<Notice> notices(2 * static_cast<std::size_t>(size));  // those sent, and then those received
  for (int rank = 0; rank < size; ++rank) notices[rank] = {call.in[rank].bytes, varies};
  const auto from = [&](int first) {
    return collective::Blocks(datatype::host_bytes(&notices[first], sizeof(Notice)), sizeof(Notice));
  };
  collective::run(team, {.name = call.name, .pattern = Pattern::kAlltoall, .in = from(0), .out = from(size)});
  for (int rank = 0; rank < size; ++rank) {
    const std::uint64_t sent = notices[size + rank].bytes;
    if (sent != call.out[rank].bytes) {
      fail(Cause::kMismatch, "rank {} sends {} bytes where {} are expected", rank, sent, call.out[rank].bytes);
    }
    varies |= notices[size + rank].varies != 0;
  }
  return varies;
}

bool goes_from_all_to_all(Pattern pattern) {
  return pattern == Pattern::kAlltoall || pattern == Pattern::kAllgather || pattern == Pattern::kReduceScatter;
}

void run_exactly(collective::Team& team, const collective::Call& call) {
  if (!call.varying || !goes_from_all_to_all(call.pattern)) return collective::run(team, call);
  collective::Call checked = call;
  checked.varying = compare_sizes_at_both_ends(team, call);  // equal blocks have faster routes
  collective::run(team, checked);
}

}  // namespace

struct Clique::State {
  State(std::shared_ptr<Warden> its_warden, Communicator its_communicator, os::Nanoseconds its_timeout)
      : warden(std::move(its_warden)), communicator(std::move(its_communicator)), timeout(its_timeout) {}

  // The caller has the turn, and has counted this as a duty. After a throw the count no longer matters.
  void perform(const collective::Name& name, const void* site, os::Nanoseconds limit, auto&& steps) {
    call_site = site;
    warden->visit(&name, limit, [&] { steps(communicator.team()); });
    warden->count_duties(-1);
  }
  void run(const collective::Name& name, auto&& steps) {
    warden->count_duties(1);
    rota->run([&, site = call_site] { perform(name, site, timeout, steps); });
  }

  std::shared_ptr<Warden> warden;
  Communicator communicator;
  std::atomic<os::Nanoseconds> timeout;
  Transfers transfers{warden, communicator};
  std::shared_ptr<Rota> rota = std::make_shared<Rota>(warden->engine().job(), [this] { return transfers.advance(); });
};

Id make_id(Span span) {
  load_settings_once();
  return open_hub(span).to_id();
}

std::unique_ptr<Clique> Clique::form(const Id& id, int rank, int size, const Options& options) {
  if (size < 1 || size > kMostRanks) {
    baton::fail(Cause::kArgument, "the size of a group is {}, but must be from 1 to {}", size, kMostRanks);
  }
  if (rank < 0 || rank >= size) baton::fail(Cause::kArgument, "a group of {} has no rank {}", size, rank);
  load_settings_once();
  const auto warden = std::make_shared<Warden>(id, rank, size, options);
  Communicator all(warden->engine(), communicator::kWorldContext, os::make_ref<communicator::Group>(0, 1, size), rank);
  return std::unique_ptr<Clique>(new Clique(std::make_unique<State>(warden, std::move(all), options.timeout)));
}

Clique::Clique(std::unique_ptr<State> state)
    : state_(std::move(state)), rank_(state_->communicator.rank()), size_(state_->communicator.size()) {
  state_->warden->add_group();
}

Clique::~Clique() {
  if (state_->warden->is_in_forked_child()) {
    static_cast<void>(state_.release());  // its threads are not here, and its shared memory is the parent's
    return;
  }
  state_->rota->close();
  if (!state_->transfers.wind_up()) state_->warden->abort();
  state_->warden->remove_group();
}

int Clique::node_of(int rank) const { return state_->warden->engine().node_of(state_->communicator.peer(rank)); }

void Clique::run(const collective::Call& call) {
  state_->run(call.name, [&](collective::Team& team) { run_exactly(team, call); });
}

void Clique::run(const collective::Name& name, const std::function<void(collective::Team&)>& steps) {
  state_->run(name, steps);
}

os::Ref<Work> Clique::start(const collective::Call& call) {
  const auto task = [&state = *state_, kept = KeptCall(call), site = call_site, timeout = state_->timeout.load()] {
    state.perform(kept.get().name, site, timeout, [&](collective::Team& team) { run_exactly(team, kept.get()); });
  };
  const bool is_long = bytes_of(call.in) + bytes_of(call.out) >= kLeastToStartAtOnce;
  state_->warden->count_duties(1);
  return state_->rota->start(task, is_long ? Rota::Urgency::kAtOnce : Rota::Urgency::kWithinANap);
}

void Clique::run(const collective::Name& name, std::span<const Transfer> transfers) {
  state_->transfers.run(name, transfers, state_->timeout);
}

os::Ref<Work> Clique::start(const collective::Name& name, const Transfer& transfer) {
  const Transfers::Started started = state_->transfers.start(name, transfer, state_->timeout);
  if (started.needs_progress) state_->rota->expect_chores();
  return started.work;
}

std::unique_ptr<Clique> Clique::split(int color, int key, const Options& options) {
  std::optional<Communicator> part;
  Id id;
  run("split", [&](collective::Team& /*team*/) {
    part = communicator::split(state_->communicator, color, key, "split");
    if (!part) return;
    const message::Engine& engine = part->engine();
    const auto is_here = [&](message::PeerId peer) { return engine.node_of(peer) == engine.node_of(engine.self()); };
    if (part->rank() == 0) {
      id = make_id(std::ranges::all_of(part->local().members(), is_here) ? Span::kThisMachine : Span::kAnyMachine);
    }
    collective::broadcast(part->team(), "split", &id, sizeof id, 0);
  });
  return part ? form(id, part->rank(), part->size(), options) : nullptr;
}

std::unique_ptr<Clique> Clique::subset(std::span<const int> ranks, os::Nanoseconds timeout) {
  std::vector<int> sorted(ranks.begin(), ranks.end());
  std::ranges::sort(sorted);
  if (!std::ranges::binary_search(sorted, rank_) || sorted.front() < 0 || sorted.back() >= size_ ||
      std::ranges::adjacent_find(sorted) != sorted.end()) {
    baton::fail(Cause::kArgument, "a subgroup takes distinct ranks below {}, and rank {} among them", size_, rank_);
  }
  static constexpr collective::Name kName = "new_group";
  const Communicator& whole = state_->communicator;
  std::optional<Communicator> part;
  state_->warden->visit(&kName, timeout, [&] {
    part = communicator::create_among(whole.engine(), whole.context(), *communicator::include(whole.local(), ranks), 0);
  });
  return std::unique_ptr<Clique>(new Clique(std::make_unique<State>(state_->warden, std::move(part.value()), timeout)));
}

void Clique::set_timeout(os::Nanoseconds timeout) { state_->timeout = timeout; }

std::optional<Error> Clique::failure() { return state_->warden->failure(); }

void Clique::abort() { state_->warden->abort(); }

void Clique::fail(const Error& error) { state_->warden->fail(error); }

}  // namespace baton::clique

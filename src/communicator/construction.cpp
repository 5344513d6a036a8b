#include "communicator/construction.hpp"

#include <algorithm>
#include <vector>

#include "communicator/attach/introduction.hpp"
#include "message/engine.hpp"

namespace baton::communicator {
namespace {

using collective::Name;
using datatype::host_bytes;
using message::Context;

// True in exactly one group of an intercommunicator.
bool local_group_leads(const Communicator& parent) {
  return parent.engine().name_of(parent.local().peer(0)) < parent.engine().name_of(parent.remote().peer(0));
}

GroupRef remote_if_inter(const Communicator& parent) { return GroupRef(parent.inter() ? &parent.remote() : nullptr); }

// Has `run` make the broadcasts that bring one member's fresh context to all. They may be in flight together.
template <class Run>
void share_context(Communicator& parent, Context& context, const Name& call, Run run) {
  const auto broadcast = [&](collective::Team& team, int root) {
    run(team, collective::broadcast_call(call, &context, sizeof context, root));
  };
  if (parent.inter() && !local_group_leads(parent)) return broadcast(parent.team(), 0);
  if (parent.rank() == 0) context = parent.engine().fresh_context();
  if (parent.inter()) {
    broadcast(parent.team(), parent.rank() == 0 ? collective::kRootIsMe : collective::kRootIsBesideMe);
  }
  broadcast(parent.local_team(), 0);
}

// What each member says in a split or a merge. A new group takes the context that its first member proposed.
struct Wish {
  int color;
  int key;
  Context context;
};

std::vector<Wish> gather_wishes(collective::Team& team, int count, const Wish& mine, const Name& call) {
  std::vector<Wish> wishes(count);
  collective::allgather(team, call, &mine, wishes.data(), sizeof mine);
  return wishes;
}

struct Part {
  GroupRef group;  // null if nobody chose the colour
  Context context = 0;
};

Part part_of(const Group& whole, const std::vector<Wish>& wishes, int color) {
  std::vector<int> members;  // first as ranks, then as peers
  members.reserve(wishes.size());
  for (int rank = 0; rank < whole.size(); ++rank) {
    if (wishes[rank].color == color) members.push_back(rank);
  }
  if (members.empty()) return {};
  std::sort(members.begin(), members.end(), [&](int left, int right) {
    return std::pair(wishes[left].key, left) < std::pair(wishes[right].key, right);
  });
  const Context context = wishes[members[0]].context;
  for (int& member : members) member = whole.peer(member);
  return {os::make_ref<Group>(members), context};
}

void receive_exactly(message::Engine& engine, const message::Label& label, const datatype::Buffer& buffer) {
  const message::Outcome outcome = engine.receive(label, buffer);
  if (outcome.error != Cause::kNone) fail(outcome.error, "{}", describe(outcome.error));
  if (outcome.bytes != buffer.bytes) fail(Cause::kMismatch, "{}", describe(Cause::kMismatch));
}

void swap_with(message::Engine& engine, const message::Label& label, const datatype::Buffer& mine,
               const datatype::Buffer& theirs) {
  const auto release = [&engine](message::Request* request) {
    engine.wait(*request);
    engine.release(request);
  };
  const std::unique_ptr<message::Request, decltype(release)> send(engine.start_send(label, mine), release);
  receive_exactly(engine, label, theirs);
}

}  // namespace

class Duplication final : public collective::Plan {
 public:
  Duplication(Communicator& parent, Communicator& copy, os::Ref<const os::Counted> owner, const Name& call)
      : engine_(parent.engine()), owner_(std::move(owner)) {
    share_context(parent, copy.context_, call, [&](collective::Team& team, const collective::Call& broadcast) {
      broadcasts_.push_back(collective::plan(team, broadcast, collective::Form::kNonblocking));
    });
  }

  message::Request* start() override {
    const auto task = os::make_ref<Completion>(engine_, os::Ref<const Duplication>(this));
    for (const auto& broadcast : broadcasts_) task->parts.push_back(broadcast->start());
    message::Request* whole = task->whole = engine_.start_external();
    engine_.add(task);
    return whole;
  }

  void check() const override {
    for (const auto& broadcast : broadcasts_) broadcast->check();
  }

 private:
  // Finishes one request when several have.
  struct Completion final : message::Task {
    Completion(message::Engine& its_engine, os::Ref<const Duplication> its_plan)
        : engine(its_engine), plan(std::move(its_plan)) {}

    message::Step advance(message::Effort /*effort*/) override {
      for (; !parts.empty(); parts.pop_back()) {
        if (!parts.back()->done()) return message::Step::kIdle;
        if (parts.back()->outcome.error != Cause::kNone) whole->outcome.error = parts.back()->outcome.error;
        engine.release(parts.back());
      }
      engine.finish_external(*whole);
      return message::Step::kFinished;
    }

    message::Engine& engine;
    os::Ref<const Duplication> plan;
    std::vector<message::Request*> parts;
    message::Request* whole = nullptr;
  };

  message::Engine& engine_;
  os::Ref<const os::Counted> owner_;
  std::vector<os::Ref<collective::Plan>> broadcasts_;
};

Communicator duplicate(Communicator& parent, const Name& call) {
  Context context = 0;
  share_context(parent, context, call, collective::run);
  return {parent.engine(), context, GroupRef(&parent.local()), parent.rank(), remote_if_inter(parent)};
}

Communicator unfinished_duplicate(const Communicator& parent) {
  return {parent.engine(), kNoContext, GroupRef(&parent.local()), parent.rank(), remote_if_inter(parent)};
}

os::Ref<collective::Plan> plan_duplication(Communicator& parent, Communicator& copy, os::Ref<const os::Counted> owner,
                                           const Name& call) {
  return os::make_ref<Duplication>(parent, copy, std::move(owner), call);
}

std::optional<Communicator> split(Communicator& parent, int color, int key, const Name& call) {
  message::Engine& engine = parent.engine();
  const Wish mine{color, key, engine.fresh_context()};
  const std::vector<Wish> local_wishes = gather_wishes(parent.local_team(), parent.size(), mine, call);
  std::vector<Wish> remote_wishes;
  if (parent.inter()) remote_wishes = gather_wishes(parent.team(), parent.remote_size(), mine, call);
  if (color < 0) return std::nullopt;

  Part local = part_of(parent.local(), local_wishes, color);
  const int rank = local.group->rank_of(engine.self());
  if (!parent.inter()) return Communicator(engine, local.context, std::move(local.group), rank);
  const Part remote = part_of(parent.remote(), remote_wishes, color);
  if (!remote.group) return std::nullopt;
  return Communicator(engine, std::min(local.context, remote.context), local.group, rank, remote.group);
}

std::optional<Communicator> create(Communicator& parent, const Group& group, const Name& call) {
  const int rank = group.rank_of(parent.engine().self());
  if (rank == kNoRank) return split(parent, -1, 0, call);
  return split(parent, parent.inter() ? 0 : parent.rank_of(group.peer(0)), rank, call);
}

std::optional<Communicator> create_among(message::Engine& engine, Context parent, const Group& group, int tag) {
  const int rank = group.rank_of(engine.self());
  if (rank == kNoRank) return std::nullopt;

  // Down a binary tree.
  Context context = rank == 0 ? engine.fresh_context() : kNoContext;
  const datatype::Buffer buffer = host_bytes(&context, sizeof context);
  const auto label = [&](int other) {
    return message::Label{context_for(Traffic::kConstruction, parent), tag, group.peer(other)};
  };
  if (rank != 0) receive_exactly(engine, label((rank - 1) / 2), buffer);
  for (const int child : {2 * rank + 1, 2 * rank + 2}) {
    if (child < group.size()) engine.send(label(child), buffer);
  }
  return Communicator(engine, context, GroupRef(&group), rank);
}

Communicator connect(Communicator& local, int leader, const Bridge& bridge, const Name& call) {
  // No local collective passes between the two leaders, so nothing else can match in that context.
  const message::Label label{context_for(Traffic::kLocalCollective, bridge.parent), bridge.tag, bridge.remote_leader};
  const auto swap = [&](std::span<const std::byte> mine, std::span<std::byte> theirs) {
    swap_with(local.engine(), label, host_bytes(mine.data(), mine.size()), host_bytes(theirs.data(), theirs.size()));
  };
  return connect(local, leader, swap, call);
}

Communicator connect(Communicator& local, int leader, const Swap& swap, const Name& call) {
  message::Engine& engine = local.engine();
  struct Summary {
    Context context;
    std::uint32_t size;
    std::uint32_t leads;
  } theirs{};
  std::vector<message::ProcessName> own_names(local.size());
  for (int rank = 0; rank < local.size(); ++rank) own_names[rank] = engine.name_of(local.peer(rank));
  std::vector<message::ProcessName> names;

  if (local.rank() == leader) {
    const Summary mine{engine.fresh_context(), static_cast<std::uint32_t>(local.size()), 0};
    swap(std::as_bytes(std::span(&mine, 1)), std::as_writable_bytes(std::span(&theirs, 1)));
    names.resize(theirs.size);
    swap(std::as_bytes(std::span(own_names)), std::as_writable_bytes(std::span(names)));
    theirs.leads = theirs.context < mine.context ? 1 : 0;
    theirs.context = std::min(mine.context, theirs.context);
  }
  collective::broadcast(local.team(), call, &theirs, sizeof theirs, leader);
  names.resize(theirs.size);
  collective::broadcast(local.team(), call, names.data(), std::span(names).size_bytes(), leader);
  introduce(local, leader, swap, own_names, names, theirs.leads == 0, call);

  std::vector<PeerId> members;
  for (const message::ProcessName& name : names) {
    members.push_back(engine.peer_named(name));
    if (const int rank = local.rank_of(members.back()); rank != kNoRank) {
      fail(Cause::kArgument, "the groups overlap: rank {} of the local group is in the remote one too", rank);
    }
  }
  return {engine, theirs.context, GroupRef(&local.local()), local.rank(), os::make_ref<Group>(members)};
}

Communicator merge(Communicator& parent, bool high, const Name& call) {
  message::Engine& engine = parent.engine();
  Wish ours{.color = 0, .key = high ? 1 : 0, .context = engine.fresh_context()};
  collective::broadcast(parent.local_team(), call, &ours, sizeof ours, 0);
  const Wish theirs = gather_wishes(parent.team(), parent.remote_size(), ours, call)[0];
  const bool first = ours.key != theirs.key ? ours.key < theirs.key : local_group_leads(parent);
  GroupRef group = first ? unite(parent.local(), parent.remote()) : unite(parent.remote(), parent.local());
  const int rank = group->rank_of(engine.self());
  return {engine, first ? ours.context : theirs.context, std::move(group), rank};
}

}  // namespace baton::communicator

#include "communicator/attach/introduction.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "bootstrap/protocol.hpp"
#include "communicator/attach/port.hpp"
#include "message/engine.hpp"

namespace baton::communicator {
namespace {

using bootstrap::bytes_of;
using message::ProcessName;

struct Invitation {
  bool needed = false;
  std::array<char, 63> port{};  // at which the host's leader hands out the segment
};

// The members of a communicator can reach each other, so only the other group's can be strangers.
bool any_meets_a_stranger(Communicator& local, std::span<const ProcessName> theirs, const collective::Name& call) {
  const char mine = std::ranges::all_of(theirs, [&](ProcessName name) { return local.engine().knows(name); }) ? 0 : 1;
  std::vector<char> all(local.size());
  collective::allgather(local.team(), call, &mine, all.data(), sizeof mine);
  return std::ranges::count(all, 1) != 0;
}

}  // namespace

void introduce(Communicator& local, int leader, const Swap& swap, std::span<const ProcessName> ours,
               std::span<const ProcessName> theirs, bool host, const collective::Name& call) {
  std::vector<ProcessName> members;
  for (const auto group : {host ? ours : theirs, host ? theirs : ours}) {
    members.insert(members.end(), group.begin(), group.end());
  }
  if (std::ranges::all_of(members, [&](ProcessName name) { return name.job == members[0].job; })) return;

  message::Engine& engine = local.engine();
  Invitation invitation{any_meets_a_stranger(local, theirs, call)};
  std::optional<Port> port;
  if (local.rank() == leader) {
    if (host) port.emplace(engine).name().copy(invitation.port.data(), invitation.port.size() - 1);
    Invitation other;
    swap(bytes_of(invitation), bytes_of(other));
    invitation.needed |= other.needed;
    if (!host) invitation.port = other.port;
  }
  collective::broadcast(local.team(), call, &invitation, sizeof invitation, leader);
  if (!invitation.needed) return;

  os::Descriptor segment = port ? bootstrap::make_segment() : collect(engine, invitation.port.data());
  if (port) port->hand_out(segment, static_cast<int>(members.size()) - 1);
  engine.attach(std::move(segment), members);
}

}  // namespace baton::communicator

// Making communicators from others. Each function is collective, and needs one exchange unless it says otherwise.
// `call` names the program's call in error messages.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

#include "collective/collective.hpp"
#include "communicator/communicator.hpp"

namespace baton::communicator {

Communicator duplicate(Communicator& parent, const collective::Name& call = "MPI_Comm_dup");

// The parent's groups with no context: of no use until a plan from plan_duplication() has finished.
Communicator unfinished_duplicate(const Communicator& parent);
// `owner` keeps `copy` alive.
os::Ref<collective::Plan> plan_duplication(Communicator& parent, Communicator& copy, os::Ref<const os::Counted> owner,
                                           const collective::Name& call);

// Members of one colour form a communicator, ordered by key and then by rank. A negative colour joins none, and nor
// does a colour that only one group of an intercommunicator has.
std::optional<Communicator> split(Communicator& parent, int color, int key,
                                  const collective::Name& call = "MPI_Comm_split");

// Each member passes a part of its local group. Parts that differ are disjoint.
std::optional<Communicator> create(Communicator& parent, const Group& group, const collective::Name& call);

// These two use messages in `parent`, which is the first context of a communicator that holds all who take part, or
// kNoParentContext. Calls that may overlap in time need different tags.

// Collective over `group` alone.
std::optional<Communicator> create_among(message::Engine& engine, message::Context parent, const Group& group, int tag);

// How the leader of one group reaches the other's.
struct Bridge {
  message::Context parent = kNoContext;
  PeerId remote_leader = 0;
  int tag = 0;
};

// Any other way: it gives the other leader `mine`, and fills `theirs` with what that one gives.
using Swap = std::function<void(std::span<const std::byte> mine, std::span<std::byte> theirs)>;

// Joins two intracommunicators, whose members need not have met. Only the leaders' ways are used. The leaders swap
// their lists of members, and broadcast what they got.
Communicator connect(Communicator& local, int leader, const Swap& swap, const collective::Name& call);
Communicator connect(Communicator& local, int leader, const Bridge& bridge, const collective::Name& call);

// Both groups of an intercommunicator as one. The group that passes `high` comes second.
Communicator merge(Communicator& parent, bool high, const collective::Name& call);

}  // namespace baton::communicator

// Collective operations in their three forms. A call of one form never matches a call of another.
//
// Each throws Error, with Cause::kMismatch if ranks are found to disagree about the call.
#pragma once

#include <cstddef>

#include "collective/call.hpp"
#include "collective/team.hpp"
#include "os/counted.hpp"

namespace baton::message {
struct Request;
}

namespace baton::collective {

// Returns when this rank's part is done.
void run(Team& team, const Call& call);

// An operation that is ready to start. It keeps its team, layouts and upcall alive, and needs nothing else of the Call.
class Plan : public os::Counted {
 public:
  // The caller releases the request. Not to be called while the previous start is unfinished.
  virtual message::Request* start() = 0;
  // For a caller that polls anyway. Where no other rank needs anything more of this one, it spares the engine a task
  // and returns null: the caller then asks test() between rounds of progress, and must keep the plan until it is true.
  virtual message::Request* start_or_leave_to_caller() { return start(); }
  virtual bool test() { return true; }
  // Once it is done: throws what made it fail, if anything did.
  virtual void check() const = 0;
};

// Involves no communication, but counts as the team's next call.
os::Ref<Plan> plan(Team& team, const Call& call, Form form);

// Throws if another rank's recent calls differ from this one's. Ranks that only send, such as two that each take
// themselves for the root, finish without noticing: call this when a team is given up.
void audit(Team& team);

// Short forms for host memory, on a team of one group.

inline void barrier(Team& team, const Name& name) { run(team, {.name = name, .pattern = Pattern::kBarrier}); }

inline Call broadcast_call(const Name& name, void* data, std::size_t bytes, int root) {
  return {.name = name, .pattern = Pattern::kBroadcast, .root = root, .out = datatype::host_bytes(data, bytes)};
}

inline void broadcast(Team& team, const Name& name, void* data, std::size_t bytes, int root) {
  run(team, broadcast_call(name, data, bytes, root));
}

// `all` takes `bytes` from every rank.
inline void allgather(Team& team, const Name& name, const void* mine, void* all, std::size_t bytes) {
  run(team, {.name = name,
             .pattern = Pattern::kAllgather,
             .in = datatype::host_bytes(mine, bytes),
             .out = {datatype::host_bytes(all, bytes), static_cast<std::ptrdiff_t>(bytes)}});
}

}  // namespace baton::collective

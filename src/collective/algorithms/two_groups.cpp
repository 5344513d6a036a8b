// Collectives between two groups. Blocks go straight to their ranks; whatever a group shares goes through its rank 0.
#include "collective/algorithms/algorithms.hpp"
#include "collective/choice.hpp"

namespace baton::collective::algorithms {
namespace {

using Remote = std::span<const message::PeerId>;

void send_each(Schedule& schedule, Remote remote, const Blocks& blocks) {
  for (int i = 0; i < std::ssize(remote); ++i) schedule.send(remote[i], blocks[i]);
}

void receive_each(Schedule& schedule, Remote remote, const Blocks& blocks) {
  for (int i = 0; i < std::ssize(remote); ++i) schedule.receive(remote[i], blocks[i]);
}

// Rank 0 starts to send the group's result.
void reduce_towards(const Crew& crew, message::PeerId target, const Call& call, const Buffer& in) {
  const Buffer sum = crew.rank == 0 ? crew.schedule.scratch(in.bytes) : Buffer{};
  record(crew, reduce_of(call, in, sum, 0));
  crew.schedule.send(target, sum);
}

void receive_at_first(const Crew& crew, message::PeerId source, const Buffer& data) {
  if (crew.rank == 0) crew.schedule.receive(source, data);
  crew.wait();
}

void barrier(const Crew& crew, Remote remote, const Call& call) {
  record(crew, call);
  if (crew.rank == 0) {
    crew.schedule.signal(remote[0]);
    crew.schedule.expect(remote[0]);
    crew.wait();
  }
  record(crew, call);
}

void reduce_scatter(const Crew& crew, Remote remote, const Call& call) {
  const Buffer whole = join(crew, call.in, crew.size());
  reduce_towards(crew, remote[0], call, whole);
  receive_at_first(crew, remote[0], whole);
  const BufferList slices = cut_like(crew, whole, call.in, crew.size());
  record(crew, {.pattern = Pattern::kScatter, .varying = call.varying, .in = Blocks(slices), .out = call.out});
}

void as_root(Schedule& schedule, Remote remote, const Call& call) {
  if (call.pattern == Pattern::kBroadcast) schedule.send(remote[0], call.out.one());
  if (call.pattern == Pattern::kGather) receive_each(schedule, remote, call.out);
  if (call.pattern == Pattern::kScatter) send_each(schedule, remote, call.in);
  if (call.pattern == Pattern::kReduce) schedule.receive(remote[0], call.out.one());
}

void as_member(const Crew& crew, Remote remote, const Call& call) {
  switch (call.pattern) {
    case Pattern::kBarrier:
      return barrier(crew, remote, call);
    case Pattern::kBroadcast:
      receive_at_first(crew, remote[call.root], call.out.one());
      return record(crew, broadcast_of(call.out.one(), 0));
    case Pattern::kGather:
      return crew.schedule.send(remote[call.root], call.in.one());
    case Pattern::kScatter:
      return crew.schedule.receive(remote[call.root], call.out.one());
    case Pattern::kAllgather:
    case Pattern::kAlltoall:
      send_each(crew.schedule, remote, call.in);
      return receive_each(crew.schedule, remote, call.out);
    case Pattern::kReduce:
      return reduce_towards(crew, remote[call.root], call, call.in.one());
    case Pattern::kAllreduce:
      reduce_towards(crew, remote[0], call, call.in.one());
      receive_at_first(crew, remote[0], call.out.one());
      return record(crew, broadcast_of(call.out.one(), 0));
    case Pattern::kReduceScatter:
      return reduce_scatter(crew, remote, call);
    case Pattern::kScan:
    case Pattern::kExclusiveScan:
    case Pattern::kNeighbours:
      fail(Cause::kArgument, "{} is not defined between two groups", call.name.text.data());
  }
}

}  // namespace

void between_groups(const Crew& crew, Remote remote, const Call& call) {
  if (call.root == kRootIsMe) as_root(crew.schedule, remote, call);
  if (call.root >= 0) as_member(crew, remote, call);
  crew.wait();
}

}  // namespace baton::collective::algorithms

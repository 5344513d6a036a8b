// Only the leader of each node uses the network. Every phase picks its own algorithm.
#include "collective/algorithms/algorithms.hpp"
#include "collective/choice.hpp"

namespace baton::collective::algorithms {
namespace {

struct Levels {
  explicit Levels(const Crew& crew)
      : map(*crew.nodes),
        index(map.node_of[crew.rank]),
        node{crew.schedule, std::span(map.peers).subspan(map.start[index], map.size_of(index)),
             map.local_rank(crew.rank), node_shape(crew.shape, map.size_of(index))},
        leaders{crew.schedule, map.leaders, index, leaders_shape(crew.shape)} {}

  [[nodiscard]] bool leading() const { return node.rank == 0; }

  const NodeMap& map;
  int index;  // of this rank's node
  Crew node;
  Crew leaders;  // for a leader's use only
};

// Returns the node's result to its leader.
Buffer reduce_in_node(const Levels& levels, const Call& call, const Buffer* space) {
  Buffer sum;
  if (levels.leading()) sum = space != nullptr ? *space : levels.node.schedule.scratch(call.in.one().bytes);
  record(levels.node, reduce_of(call, call.in.one(), sum, 0));
  return sum;
}

}  // namespace

void barrier_hierarchical(const Crew& crew, const Call& call) {
  const Levels levels(crew);
  record(levels.node, call);
  if (levels.leading()) record(levels.leaders, call);
  record(levels.node, call);
}

void broadcast_hierarchical(const Crew& crew, const Call& call) {
  const Levels levels(crew);
  const int source = levels.map.node_of[call.root];
  const int local_root = levels.index == source ? levels.map.local_rank(call.root) : 0;
  if (local_root != 0) record(levels.node, broadcast_of(call.out.one(), local_root));
  if (levels.leading()) record(levels.leaders, broadcast_of(call.out.one(), source));
  if (local_root == 0) record(levels.node, broadcast_of(call.out.one(), 0));
}

void allgather_hierarchical(const Crew& crew, const Call& call) {
  const Levels levels(crew);
  const NodeMap& map = levels.map;
  BufferList sorted(crew.size(), crew.schedule.resource());
  for (int rank = 0; rank < crew.size(); ++rank) sorted[map.place[rank]] = call.out[rank];
  const Buffer whole = crew.schedule.scratch(total_bytes(call.out, crew.size()));
  const BufferList blocks = cut_like(crew, whole, Blocks(sorted), crew.size());
  const auto blocks_of = [&](int node) { return Blocks(std::span(blocks).subspan(map.start[node])); };

  record(levels.node,
         {.pattern = Pattern::kGather, .varying = call.varying, .in = call.in, .out = blocks_of(levels.index)});
  if (levels.leading()) {
    BufferList runs = crew.list();
    for (int node = 0; node < levels.leaders.size(); ++node) {
      runs.push_back(slice(blocks_of(node)[0], 0, total_bytes(blocks_of(node), map.size_of(node))));
    }
    record(levels.leaders, allgather_of(runs, levels.index));
  }
  record(levels.node, broadcast_of(whole, 0));
  for (int place = 0; place < crew.size(); ++place) crew.schedule.copy(blocks[place], sorted[place]);
}

void reduce_hierarchical(const Crew& crew, const Call& call) {
  const Levels levels(crew);
  const int target = levels.map.node_of[call.root];
  const Buffer sum = reduce_in_node(levels, call, crew.rank == call.root ? &call.out.one() : nullptr);
  if (levels.leading()) record(levels.leaders, reduce_of(call, sum, sum, target));
  if (levels.index != target || levels.map.local_rank(call.root) == 0) return;
  if (levels.leading()) crew.send(call.root, sum);
  if (crew.rank == call.root) levels.node.receive(0, call.out.one());
  crew.wait();
}

void allreduce_hierarchical(const Crew& crew, const Call& call) {
  const Levels levels(crew);
  const Buffer sum = reduce_in_node(levels, call, &call.out.one());
  if (levels.leading()) {
    record(levels.leaders, {.pattern = Pattern::kAllreduce, .in = sum, .out = sum, .reduction = call.reduction});
  }
  record(levels.node, broadcast_of(call.out.one(), 0));
}

}  // namespace baton::collective::algorithms

// Where the ranks of a group are. Every rank works out the same answer, so algorithms may be chosen by it.
#pragma once

#include <span>
#include <vector>

#include "message/label.hpp"

namespace baton::collective {

struct Shape {
  int ranks = 1;
  int nodes = 1;
  int per_node = 1;         // on the fullest
  bool crowded = false;     // ranks take turns on the cores
  bool consecutive = true;  // each node holds one run of ranks
};

// The two levels of a group that spans nodes.
inline Shape node_shape(const Shape& whole, int ranks) { return {ranks, 1, ranks, whole.crowded}; }
inline Shape leaders_shape(const Shape& whole) { return {whole.nodes, whole.nodes, 1, whole.crowded}; }

// A group's ranks sorted into nodes, which are numbered by their lowest ranks. That rank is the node's leader.
struct NodeMap {
  // `node_names` has a number for each rank, equal where ranks share a node.
  NodeMap(std::span<const message::PeerId> members, std::span<const int> node_names);

  [[nodiscard]] Shape shape(bool crowded) const;
  [[nodiscard]] int size_of(int node) const { return start[node + 1] - start[node]; }
  // A rank's place among those of its node.
  [[nodiscard]] int local_rank(int rank) const { return place[rank] - start[node_of[rank]]; }

  std::vector<int> node_of;            // by rank
  std::vector<int> place;              // by rank: its index in `peers`
  std::vector<int> start;              // by node, and one more: the index of its leader in `peers`
  std::vector<message::PeerId> peers;  // node by node
  std::vector<message::PeerId> leaders;
};

}  // namespace baton::collective

#include "collective/shape.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace baton::collective {

NodeMap::NodeMap(std::span<const message::PeerId> members, std::span<const int> node_names)
    : node_of(members.size()), place(members.size()), start(1), peers(members.size()) {
  std::unordered_map<int, int> numbers;
  for (std::size_t rank = 0; rank < members.size(); ++rank) {
    const auto [entry, fresh] = numbers.try_emplace(node_names[rank], static_cast<int>(numbers.size()));
    if (fresh) {
      leaders.push_back(members[rank]);
      start.push_back(0);
    }
    node_of[rank] = entry->second;
    place[rank] = start[entry->second + 1]++;
  }
  std::partial_sum(start.begin(), start.end(), start.begin());
  for (std::size_t rank = 0; rank < members.size(); ++rank) {
    place[rank] += start[node_of[rank]];
    peers[place[rank]] = members[rank];
  }
}

Shape NodeMap::shape(bool crowded) const {
  Shape shape{static_cast<int>(peers.size()), static_cast<int>(leaders.size()), 1, crowded,
              std::is_sorted(node_of.begin(), node_of.end())};
  for (int node = 0; node < shape.nodes; ++node) shape.per_node = std::max(shape.per_node, size_of(node));
  return shape;
}

}  // namespace baton::collective

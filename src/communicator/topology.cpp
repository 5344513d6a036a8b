#include "communicator/topology.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "collective/collective.hpp"
#include "communicator/group.hpp"

namespace baton::communicator {
namespace {

// base^exponent, or any greater number once that passes `limit`.
long power(long base, std::size_t exponent, long limit) {
  long result = 1;
  for (; exponent > 0 && base > 1 && result <= limit; --exponent) result *= base;
  return result;
}

// Tries descending sequences of divisors. Of two with the same spread, the one whose small factors are larger wins.
class FactorSearch {
 public:
  FactorSearch(int product, int count) : factors_(count, 1) {
    for (int divisor = 1; divisor <= product / divisor; ++divisor) {
      if (product % divisor != 0) continue;
      divisors_.push_back(divisor);
      if (divisor != product / divisor) divisors_.push_back(product / divisor);
    }
    std::sort(divisors_.begin(), divisors_.end());
    extend(0, product);
  }

  std::vector<int> best;

 private:
  [[nodiscard]] bool ends_higher() const {
    return std::lexicographical_compare(best.rbegin(), best.rend(), factors_.rbegin(), factors_.rend());
  }

  void extend(std::size_t index, int rest) {
    if (rest == 1) {
      std::fill(factors_.begin() + index, factors_.end(), 1);
      const int spread = factors_.front() - factors_.back();
      if (best.empty() || spread < least_spread_ || (spread == least_spread_ && ends_higher())) {
        least_spread_ = spread;
        best = factors_;
      }
      return;
    }
    const std::size_t left = factors_.size() - index;
    for (const int divisor : divisors_) {
      if (divisor > rest || (index > 0 && divisor > factors_[index - 1])) return;
      if (rest % divisor != 0 || power(divisor, left, rest) < rest) continue;
      factors_[index] = divisor;
      // To do as well as the best, every later factor must reach this.
      const int least_needed = factors_.front() - least_spread_;
      if (power(least_needed, left - 1, rest) > rest / divisor) return;
      extend(index + 1, rest / divisor);
    }
  }

  std::vector<int> divisors_;
  std::vector<int> factors_;
  int least_spread_ = std::numeric_limits<int>::max();
};

}  // namespace

Cartesian::Cartesian(std::vector<Axis> axes, int rank)
    : axes_(std::move(axes)), strides_(axes_.size(), 1), rank_(rank) {
  const int count = static_cast<int>(axes_.size());
  for (int axis = count - 1; axis > 0; --axis) strides_[axis - 1] = strides_[axis] * axes_[axis].length;
  for (int axis = 0; axis < count; ++axis) neighbours_.insert(neighbours_.end(), {shifted(axis, -1), shifted(axis, 1)});
}

std::vector<int> Cartesian::coordinates_of(int rank) const {
  std::vector<int> coordinates(axes_.size());
  for (std::size_t axis = 0; axis < axes_.size(); ++axis)
    coordinates[axis] = rank / strides_[axis] % axes_[axis].length;
  return coordinates;
}

std::optional<int> Cartesian::wrap(int axis, long coordinate) const {
  const auto [length, periodic] = axes_[axis];
  if (!periodic && (coordinate < 0 || coordinate >= length)) return std::nullopt;
  return static_cast<int>((coordinate % length + length) % length);
}

int Cartesian::shifted(int axis, long distance) const {
  const int here = rank_ / strides_[axis] % axes_[axis].length;
  const std::optional<int> there = wrap(axis, here + distance);
  return there ? rank_ + (*there - here) * strides_[axis] : kNoRank;
}

std::span<const int> Graph::neighbours_of(int node) const {
  const int first = node == 0 ? 0 : ends_[node - 1];
  return edges().subspan(first, ends_[node] - first);
}

os::Ref<DistributedGraph> DistributedGraph::assemble(collective::Team& team, std::span<const Edge> edges, bool weighted,
                                                     const collective::Name& call) {
  using collective::Blocks;
  const int size = team.size();
  std::vector<std::vector<Edge>> outgoing(size);
  for (const Edge& edge : edges) {
    outgoing[edge.source].push_back(edge);
    if (edge.destination != edge.source) outgoing[edge.destination].push_back(edge);
  }

  std::vector<std::size_t> counts(size);
  std::transform(outgoing.begin(), outgoing.end(), counts.begin(), [](const auto& list) { return list.size(); });
  const Blocks each_count(datatype::host_bytes(counts.data(), sizeof counts[0]), sizeof counts[0]);
  run(team,
      {.name = call, .pattern = collective::Pattern::kAlltoall, .in_place = true, .in = each_count, .out = each_count});

  std::vector<Edge> mine(std::accumulate(counts.begin(), counts.end(), std::size_t{0}));
  std::vector<datatype::Buffer> in;
  std::vector<datatype::Buffer> out;
  const Edge* next = mine.data();
  for (int rank = 0; rank < size; next += counts[rank++]) {
    in.push_back(datatype::host_bytes(outgoing[rank].data(), outgoing[rank].size() * sizeof(Edge)));
    out.push_back(datatype::host_bytes(next, counts[rank] * sizeof(Edge)));
  }
  run(team,
      {.name = call, .pattern = collective::Pattern::kAlltoall, .varying = true, .in = Blocks(in), .out = Blocks(out)});

  Ends sources;
  Ends destinations;
  const auto add = [](Ends& ends, int rank, int weight) {
    ends.ranks.push_back(rank);
    ends.weights.push_back(weight);
  };
  for (const Edge& edge : mine) {
    if (edge.destination == team.rank()) add(sources, edge.source, edge.weight);
    if (edge.source == team.rank()) add(destinations, edge.destination, edge.weight);
  }
  return os::make_ref<DistributedGraph>(std::move(sources), std::move(destinations), weighted);
}

std::vector<int> balanced_factors(int product, int count) { return FactorSearch(product, count).best; }

}  // namespace baton::communicator

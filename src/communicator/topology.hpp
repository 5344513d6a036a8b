// Who is whose neighbour. Topologies are immutable, and their constructors take arguments that have been checked.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "collective/call.hpp"
#include "collective/team.hpp"
#include "os/counted.hpp"

namespace baton::communicator {

// As one rank sees it.
class Topology : public os::Counted {
 public:
  [[nodiscard]] virtual collective::Neighbourhood neighbourhood() const = 0;
};

struct Axis {
  int length;
  bool periodic;
};

// A grid in row-major order: the last axis varies fastest.
class Cartesian final : public Topology {
 public:
  Cartesian(std::vector<Axis> axes, int rank);

  [[nodiscard]] std::span<const Axis> axes() const { return axes_; }
  [[nodiscard]] std::vector<int> coordinates_of(int rank) const;
  // A coordinate wrapped into its axis, or nothing if it is off the end of one that is not periodic.
  [[nodiscard]] std::optional<int> wrap(int axis, long coordinate) const;
  // The rank `distance` along an axis from this one, or kNoRank.
  [[nodiscard]] int shifted(int axis, long distance) const;
  [[nodiscard]] collective::Neighbourhood neighbourhood() const override { return {neighbours_, neighbours_, true}; }

 private:
  std::vector<Axis> axes_;
  std::vector<int> strides_;
  int rank_;
  std::vector<int> neighbours_;  // down and up each axis
};

// A graph that every rank knows in full.
class Graph final : public Topology {
 public:
  // Node i's neighbours are edges[ends[i - 1], ends[i]).
  Graph(std::span<const int> ends, std::span<const int> edges, int rank)
      : ends_(ends.begin(), ends.end()), edges_(edges.begin(), edges.end()), rank_(rank) {}

  [[nodiscard]] std::span<const int> ends() const { return ends_; }
  [[nodiscard]] std::span<const int> edges() const { return edges_; }
  [[nodiscard]] std::span<const int> neighbours_of(int node) const;
  [[nodiscard]] collective::Neighbourhood neighbourhood() const override {
    return {neighbours_of(rank_), neighbours_of(rank_)};
  }

 private:
  std::vector<int> ends_;
  std::vector<int> edges_;
  int rank_;
};

struct Edge {
  int source;
  int destination;
  int weight;
};

// A directed graph of which each rank knows its own edges.
class DistributedGraph final : public Topology {
 public:
  struct Ends {
    std::vector<int> ranks;
    std::vector<int> weights;
  };

  DistributedGraph(Ends sources, Ends destinations, bool weighted)
      : sources_(std::move(sources)), destinations_(std::move(destinations)), weighted_(weighted) {}
  // Collective. Each rank passes any edges, which go to the ranks at their two ends.
  static os::Ref<DistributedGraph> assemble(collective::Team& team, std::span<const Edge> edges, bool weighted,
                                            const collective::Name& call);

  [[nodiscard]] const Ends& sources() const { return sources_; }
  [[nodiscard]] const Ends& destinations() const { return destinations_; }
  [[nodiscard]] bool weighted() const { return weighted_; }
  [[nodiscard]] collective::Neighbourhood neighbourhood() const override {
    return {sources_.ranks, destinations_.ranks};
  }

 private:
  Ends sources_;
  Ends destinations_;
  bool weighted_;
};

// `count` factors of `product`, the largest first, with the least difference between the largest and the smallest.
std::vector<int> balanced_factors(int product, int count);

}  // namespace baton::communicator

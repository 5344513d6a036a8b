#include "collective/choice.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "collective/algorithms/algorithms.hpp"
#include "os/settings.hpp"

namespace baton::collective {
namespace {

os::Setting forced_algorithm("BATON_COLLECTIVE_ALGORITHM", os::Setting::Type::kChoice, "auto",
                             "Forces an algorithm on every collective that it can serve, in place of shared slots and "
                             "the cost model. All ranks need the same value.",
                             "auto|flat|star|tree|sliced|ring|doubling|halving|double-tree|bruck|hierarchical");

// In the order of the setting's choices.
enum Method : std::uint8_t {
  kAuto,
  kFlat,
  kStar,
  kTree,
  kSliced,
  kRing,
  kDoubling,
  kHalving,
  kDoubleTree,
  kBruck,
  kHierarchical  //
};

// What a reduction does to its operands.
enum Order : std::uint8_t {
  kFolds,     // takes them one by one in rank order; also said of whatever is not a reduction
  kRegroups,  // keeps their order, but not the brackets
  kPermutes,  // needs an operator that commutes
};

// The cost model's terms for one problem.
struct Terms {
  double n;      // ranks
  double log;    // of n, rounded up
  double spare;  // 1 if n is not a power of two
  double s;      // Problem::bytes
};

// What the critical path holds.
struct Work {
  double steps;      // trips from one rank to another
  double messages;   // that one rank handles
  double bytes;      // through one rank's link, in the busier direction
  double share = 1;  // the mean rank's messages and bytes, as a part of those
};

struct Link {
  double latency;  // seconds per step
  double per_message;
  double per_byte;
};

constexpr Link kSharedMemory{0.25e-6, 0.08e-6, 1 / 10e9};
constexpr Link kNetwork{2e-6, 0.3e-6, 1 / 25e9};  // 200 Gb/s, shared by the ranks of a node
// Where ranks take turns on the cores, a step costs each of them a context switch.
constexpr double kContextSwitch = 2e-6;

}  // namespace

struct Algorithm {
  Pattern pattern;
  Method method;
  void (*record)(const Crew&, const Call&);
  Work (*work)(const Terms&);  // null if hierarchical
  Order order = kFolds;
  bool needs_equal_blocks = false;
};

namespace {

using namespace algorithms;  // NOLINT(google-build-using-namespace): the table names every one of them
using enum Pattern;

Work from_root(const Terms& t) { return {1, t.n - 1, (t.n - 1) * t.s, 1 / t.n}; }
Work all_pairs(const Terms& t) { return {1, t.n - 1, (t.n - 1) * t.s}; }
Work star(const Terms& t) { return {2, 2 * (t.n - 1), 2 * (t.n - 1) * t.s, 1 / t.n}; }
Work whole_by_tree(const Terms& t) { return {t.log, t.log, t.log * t.s, 1 / t.log}; }
Work blocks_by_tree(const Terms& t) { return {t.log, t.log, 2 * (t.n - 1) * t.s, t.log / t.n}; }
Work blocks_by_ring(const Terms& t) { return {t.n - 1, t.n - 1, (t.n - 1) * t.s}; }
Work whole_by_doubling(const Terms& t) { return {t.log, t.log, t.log * t.s}; }
Work sliced(const Terms& t) { return {2, 2 * (t.n - 1), 2 * (t.n - 1) / t.n * t.s}; }

Work double_tree(const Terms& t) {
  const double segments = double_tree_segments(static_cast<std::size_t>(t.s));
  const double rounds = 2 * (t.log - t.spare) + segments - 1;
  return {rounds, 4 * segments, std::max(2 * t.s, rounds * t.s / segments)};
}

Work halving(const Terms& t) { return {2 * t.log, 2 * t.log, 2 * (t.n - 1) / t.n * t.s + 2 * t.spare * t.s}; }

// Sorted by pattern. The first of each can solve every problem, and ties go to the earlier.
constexpr std::array kAlgorithms = std::to_array<Algorithm>({
    {kBarrier, kDoubling, barrier_doubling, whole_by_doubling},
    {kBarrier, kStar, barrier_star, star},
    {kBarrier, kHierarchical, barrier_hierarchical, nullptr},
    {kBroadcast, kFlat, broadcast_flat, from_root},
    {kBroadcast, kTree, broadcast_tree, whole_by_tree},
    {kBroadcast, kSliced, broadcast_sliced,
     [](const Terms& t) {
       return Work{1 + t.log, t.n + t.log, 2 * t.s};
     }},
    {kBroadcast, kHierarchical, broadcast_hierarchical, nullptr},
    {kGather, kFlat, gather_flat, from_root},
    {kGather, kTree, gather_tree, blocks_by_tree, kFolds, true},
    {kScatter, kFlat, scatter_flat, from_root},
    {kScatter, kTree, scatter_tree, blocks_by_tree, kFolds, true},
    {kAllgather, kFlat, allgather_flat, all_pairs},
    {kAllgather, kRing, allgather_ring, blocks_by_ring},
    {kAllgather, kBruck, allgather_bruck,
     [](const Terms& t) {
       return Work{t.log, t.log, 1.5 * t.n * t.s};
     }},
    {kAllgather, kHierarchical, allgather_hierarchical, nullptr},
    {kAlltoall, kFlat, alltoall_flat, all_pairs},
    {kAlltoall, kBruck, alltoall_bruck,
     [](const Terms& t) {
       return Work{t.log, t.log, t.log * t.n * t.s};
     },
     kFolds, true},
    {kReduce, kFlat, reduce_flat, from_root},
    {kReduce, kSliced, reduce_sliced, sliced},
    {kReduce, kTree, reduce_tree, whole_by_tree, kRegroups},
    {kReduce, kHierarchical, reduce_hierarchical, nullptr, kRegroups},
    {kAllreduce, kFlat, allreduce_flat,
     [](const Terms& t) {
       return Work{1, t.n - 1, 1.1 * (t.n - 1) * t.s};
     }},
    {kAllreduce, kStar, allreduce_star, star},
    {kAllreduce, kSliced, allreduce_sliced, sliced},
    {kAllreduce, kDoubling, allreduce_doubling,
     [](const Terms& t) { return Work{t.log + t.spare, t.log + t.spare, (t.log + t.spare) * t.s}; }, kRegroups},
    {kAllreduce, kHalving, allreduce_halving, halving, kRegroups},
    {kAllreduce, kRing, allreduce_ring,
     [](const Terms& t) { return Work{2 * (t.n - 1), 2 * (t.n - 1), 2 * (t.n - 1) / t.n * t.s}; }, kPermutes},
    {kAllreduce, kDoubleTree, allreduce_double_tree, double_tree, kPermutes},
    {kAllreduce, kHierarchical, allreduce_hierarchical, nullptr, kRegroups},
    {kReduceScatter, kFlat, reduce_scatter_flat, all_pairs},
    {kReduceScatter, kRing, reduce_scatter_ring, blocks_by_ring, kPermutes},
    {kReduceScatter, kTree, reduce_scatter_tree,
     [](const Terms& t) { return Work{2 * t.log, 2 * t.log, (t.log + 1) * t.n * t.s}; }, kRegroups},
    {kScan, kFlat, scan_flat, all_pairs},
    {kScan, kDoubling, scan_doubling, whole_by_doubling, kRegroups},
    {kExclusiveScan, kFlat, scan_flat, all_pairs},
    {kExclusiveScan, kDoubling, scan_doubling, whole_by_doubling, kRegroups},
    {kNeighbours, kFlat, neighbours_flat, [](const Terms&) { return Work{1, 1, 0}; }},
});

std::span<const Algorithm> algorithms_for(Pattern pattern) {
  const auto serves = [&](const Algorithm& algorithm) { return algorithm.pattern == pattern; };
  const Algorithm* first = std::find_if(kAlgorithms.begin(), kAlgorithms.end(), serves);
  return {first, std::find_if_not(first, kAlgorithms.end(), serves)};
}

bool can_solve(const Algorithm& algorithm, const Problem& problem, const Shape& shape) {
  if (algorithm.needs_equal_blocks && problem.varying) return false;
  if (algorithm.order == kPermutes && !problem.commutative) return false;
  return algorithm.method != kHierarchical ||
         (shape.nodes > 1 && shape.per_node > 1 && (problem.commutative || shape.consecutive));
}

bool is_candidate(const Algorithm& algorithm, const Problem& problem, const Shape& shape) {
  return can_solve(algorithm, problem, shape) && (algorithm.order == kFolds || !is_close_knit(shape));
}

double best_estimate(const Problem& problem, const Shape& shape) {
  return estimate(choose(problem, shape), problem, shape);
}

// The phases of hierarchical.cpp.
double estimate_hierarchical(const Problem& problem, const Shape& shape) {
  const auto in_node = [&](Pattern pattern, std::size_t bytes) {
    return best_estimate({pattern, problem.varying, problem.commutative, bytes}, node_shape(shape, shape.per_node));
  };
  Problem among_leaders = problem;
  double inside = 0;
  if (problem.pattern == kAllgather) {
    among_leaders.bytes *= shape.per_node;
    inside = in_node(kGather, problem.bytes) + in_node(kBroadcast, problem.bytes * shape.ranks);
  } else if (problem.pattern == kAllreduce) {
    inside = in_node(kReduce, problem.bytes) + in_node(kBroadcast, problem.bytes);
  } else {
    inside = in_node(problem.pattern, problem.bytes) * (problem.pattern == kBarrier ? 2 : 1);
  }
  return inside + best_estimate(among_leaders, leaders_shape(shape));
}

// Slices of a stream can be reduced only where they are contiguous.
void record_reduction(const Crew& crew, const Call& call, const Algorithm& algorithm) {
  const int blocks = call.pattern == kReduceScatter ? crew.size() : 1;
  const bool has_result =
      call.pattern == kReduce ? crew.rank == call.root : call.pattern != kExclusiveScan || crew.rank > 0;
  Call packed = call;
  BufferList slices = crew.list();
  bool scattered = false;
  for (int i = 0; i < blocks; ++i) scattered |= !call.in[i].contiguous();
  if (scattered) {
    const Buffer whole = join(crew, call.in, blocks);
    slices = cut_like(crew, whole, call.in, blocks);
    packed.in = blocks == 1 ? Blocks(whole) : Blocks(slices);
  }
  if (has_result && !call.out.one().contiguous()) packed.out = crew.schedule.scratch(call.out.one().bytes);
  algorithm.record(crew, packed);
  if (has_result) crew.schedule.copy(packed.out.one(), call.out.one());
}

}  // namespace

bool an_algorithm_is_forced() { return forced_algorithm.on(); }

std::string_view name_of(const Algorithm& algorithm) {
  std::string_view names = forced_algorithm.choices;
  for (int skipped = 0; skipped < algorithm.method; ++skipped) names.remove_prefix(names.find('|') + 1);
  return names.substr(0, names.find('|'));
}

double estimate(const Algorithm& algorithm, const Problem& problem, const Shape& shape) {
  if (shape.ranks == 1) return 0;
  if (algorithm.method == kHierarchical) return estimate_hierarchical(problem, shape);
  const auto ranks = static_cast<unsigned>(shape.ranks);
  const Work work = algorithm.work({static_cast<double>(ranks), static_cast<double>(std::bit_width(ranks - 1)),
                                    std::has_single_bit(ranks) ? 0.0 : 1.0, static_cast<double>(problem.bytes)});
  const Link& link = shape.nodes > 1 ? kNetwork : kSharedMemory;
  const double load = work.messages * link.per_message + work.bytes * link.per_byte;
  if (shape.nodes > 1) return work.steps * link.latency + load * std::max(1.0, work.share * shape.per_node);
  if (shape.crowded) return (work.steps * kContextSwitch + load * work.share) * shape.ranks;
  return work.steps * link.latency + load;
}

const Algorithm& choose(const Problem& problem, const Shape& shape) {
  const std::span<const Algorithm> all = algorithms_for(problem.pattern);
  const Algorithm* best = all.data();
  double least = std::numeric_limits<double>::infinity();
  for (const Algorithm& algorithm : all) {
    if (algorithm.method == forced_algorithm.number() && can_solve(algorithm, problem, shape)) return algorithm;
    if (!is_candidate(algorithm, problem, shape)) continue;
    if (const double seconds = estimate(algorithm, problem, shape); seconds < least) {
      least = seconds;
      best = &algorithm;
    }
  }
  return *best;
}

std::string explain(const Problem& problem, const Shape& shape) {
  const Algorithm& chosen = choose(problem, shape);
  if (chosen.method == forced_algorithm.number()) {
    return fmt::format("{}, because {} says so", name_of(chosen), forced_algorithm.name);
  }
  std::string text = fmt::format("{}, the cheapest by estimate:", name_of(chosen));
  for (const Algorithm& algorithm : algorithms_for(problem.pattern)) {
    if (!is_candidate(algorithm, problem, shape)) continue;
    text += fmt::format(" {} {:.1f} us,", name_of(algorithm), 1e6 * estimate(algorithm, problem, shape));
  }
  text.pop_back();
  return text;
}

void record(const Crew& crew, const Call& call, const Algorithm& algorithm) {
  if (crew.size() == 1 && call.pattern != kNeighbours) {
    if (call.pattern != kExclusiveScan) crew.schedule.copy(call.in[0], call.out[0]);
  } else if (call.reduction != nullptr) {
    record_reduction(crew, call, algorithm);
  } else {
    algorithm.record(crew, call);
  }
}

}  // namespace baton::collective

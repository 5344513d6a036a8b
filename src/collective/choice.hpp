// Which algorithm serves a call. The choice rests only on what all ranks agree on, so they all make the same one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "collective/call.hpp"
#include "collective/crew.hpp"
#include "collective/shape.hpp"

namespace baton::collective {

// The most ranks that are taken to share a cache, so that each may read from all. Beyond it, cost must grow with the
// logarithm of the ranks, unless they take turns on the cores: then the number of turns is what counts.
inline constexpr int kCacheDomain = 16;
inline constexpr int kCrowdedDomain = 64;

// Such a group meets in shared memory, and folds (((r0 op r1) op r2) ...) whichever way the data travels.
inline bool is_close_knit(const Shape& shape) {
  return shape.nodes == 1 && shape.ranks <= (shape.crowded ? kCrowdedDomain : kCacheDomain);
}

struct Problem {
  Pattern pattern = Pattern::kBarrier;
  bool varying = false;
  bool commutative = true;
  // Of one block, or of the whole vector in a broadcast, reduce, allreduce or scan. The largest where blocks vary, or 0
  // if no rank knows them all.
  std::size_t bytes = 0;

  friend bool operator==(const Problem&, const Problem&) = default;
};

// Every rank knows the sizes of all blocks, even if they vary.
constexpr bool sizes_are_common(Pattern pattern) {
  return pattern == Pattern::kAllgather || pattern == Pattern::kReduceScatter;
}

// `pattern` is the call's. It is passed apart so that it can be a constant.
[[gnu::always_inline]] inline Problem problem_of(Pattern pattern, const Call& call, int ranks) {
  Problem problem{pattern, call.varying, call.reduction == nullptr || call.reduction->commutative};
  if (pattern == Pattern::kBarrier || pattern == Pattern::kNeighbours) return problem;
  const bool known_by_output =
      pattern == Pattern::kBroadcast || pattern == Pattern::kScatter || pattern == Pattern::kAllgather;
  const Blocks& blocks = known_by_output ? call.out : call.in;
  if (!call.varying) [[likely]] {
    problem.bytes = blocks[0].bytes;
  } else if (sizes_are_common(pattern)) {
    for (int rank = 0; rank < ranks; ++rank) problem.bytes = std::max(problem.bytes, blocks[rank].bytes);
  }
  return problem;
}

struct Algorithm;

// The cheapest by the cost model, unless BATON_COLLECTIVE_ALGORITHM names another that can solve the problem.
const Algorithm& choose(const Problem& problem, const Shape& shape);
bool an_algorithm_is_forced();

std::string_view name_of(const Algorithm& algorithm);
// In seconds, by the cost model.
double estimate(const Algorithm& algorithm, const Problem& problem, const Shape& shape);
// The choice, and the estimate for each candidate.
std::string explain(const Problem& problem, const Shape& shape);

// Adds this rank's steps to the crew's schedule. Takes any layouts, and a crew of any size.
void record(const Crew& crew, const Call& call, const Algorithm& algorithm);
inline void record(const Crew& crew, const Call& call) {
  record(crew, call, choose(problem_of(call.pattern, call, crew.size()), crew.shape));
}

}  // namespace baton::collective

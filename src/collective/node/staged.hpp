// Large blocking calls within a node, pipelined through shared memory. Reductions are sliced across the ranks.
#pragma once

#include <cstddef>

#include "collective/choice.hpp"
#include "collective/team.hpp"

namespace baton::collective {

class Board;

// Whether the problem is one for run_staged(). All ranks get the same answer.
bool suits_stage(const Problem& problem, const Shape& shape);

// Returns false, at every rank and having done nothing, if some rank's data is on a device or its stage is in use.
bool run_staged(Team& team, Board& board, const Call& call, std::size_t bytes);

}  // namespace baton::collective

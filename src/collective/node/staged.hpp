// Large blocking reductions within a node, sliced across the ranks and pipelined through shared memory.
//
// Each rank owns one part of the vector. In every step it writes a piece of each other part into a lane of its stage,
// reduces a piece of its own part straight from the other ranks' lanes, and collects the pieces that they have reduced.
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

// Every algorithm that works by messages. Each adds one rank's steps to the crew's schedule, and ends with a wait.
// choice.cpp lists what each costs.
//
// Crews have two ranks or more. The buffers of a reduction are contiguous here, and `in` may be `out`.
#pragma once

#include <span>

#include "collective/call.hpp"
#include "collective/crew.hpp"

namespace baton::collective::algorithms {

// barrier.cpp
void barrier_star(const Crew& crew, const Call& call);
void barrier_doubling(const Crew& crew, const Call& call);

// rooted.cpp
void broadcast_flat(const Crew& crew, const Call& call);
void broadcast_tree(const Crew& crew, const Call& call);
void broadcast_sliced(const Crew& crew, const Call& call);
void gather_flat(const Crew& crew, const Call& call);
void gather_tree(const Crew& crew, const Call& call);
void scatter_flat(const Crew& crew, const Call& call);
void scatter_tree(const Crew& crew, const Call& call);
void reduce_tree(const Crew& crew, const Call& call);

// exchange.cpp
void allgather_flat(const Crew& crew, const Call& call);
void allgather_ring(const Crew& crew, const Call& call);
void allgather_bruck(const Crew& crew, const Call& call);
void alltoall_flat(const Crew& crew, const Call& call);
void alltoall_bruck(const Crew& crew, const Call& call);
void neighbours_flat(const Crew& crew, const Call& call);  // also for a crew of one

// reduction.cpp
void reduce_flat(const Crew& crew, const Call& call);
void reduce_sliced(const Crew& crew, const Call& call);
void allreduce_flat(const Crew& crew, const Call& call);
void allreduce_star(const Crew& crew, const Call& call);
void allreduce_sliced(const Crew& crew, const Call& call);
void allreduce_ring(const Crew& crew, const Call& call);
void reduce_scatter_flat(const Crew& crew, const Call& call);
void reduce_scatter_ring(const Crew& crew, const Call& call);
void reduce_scatter_tree(const Crew& crew, const Call& call);
void scan_flat(const Crew& crew, const Call& call);  // inclusive or exclusive
void scan_doubling(const Crew& crew, const Call& call);

// butterfly.cpp
void allreduce_doubling(const Crew& crew, const Call& call);
void allreduce_halving(const Crew& crew, const Call& call);

// double_tree.cpp
void allreduce_double_tree(const Crew& crew, const Call& call);
// How many pieces each tree's half of the data travels in.
int double_tree_segments(std::size_t bytes);

// hierarchical.cpp
void barrier_hierarchical(const Crew& crew, const Call& call);
void broadcast_hierarchical(const Crew& crew, const Call& call);
void allgather_hierarchical(const Crew& crew, const Call& call);
void reduce_hierarchical(const Crew& crew, const Call& call);
void allreduce_hierarchical(const Crew& crew, const Call& call);

// two_groups.cpp: any pattern between the crew and another group. Either may be of one rank.
void between_groups(const Crew& crew, std::span<const message::PeerId> remote, const Call& call);

// The parts that algorithms are made of.

inline Call broadcast_of(const Buffer& data, int root) {
  return {.pattern = Pattern::kBroadcast, .root = root, .out = data};
}

inline Call reduce_of(const Call& call, const Buffer& in, const Buffer& out, int root) {
  return {.pattern = Pattern::kReduce, .root = root, .in = in, .out = out, .reduction = call.reduction};
}

// Each rank has its own slice and gets the others.
inline Call allgather_of(std::span<const Buffer> slices, int rank) {
  return {.pattern = Pattern::kAllgather, .varying = true, .in_place = true, .in = slices[rank], .out = Blocks(slices)};
}

// A copy of `count` blocks, end to end in scratch memory.
Buffer join(const Crew& crew, const Blocks& blocks, int count);
// Consecutive slices of `whole`, as long as `count` blocks are.
BufferList cut_like(const Crew& crew, const Buffer& whole, const Blocks& blocks, int count);

}  // namespace baton::collective::algorithms

// Reductions in which one rank folds a whole slice, (((r0 op r1) op r2) ...), or in which slices go round a ring.
#include <algorithm>

#include "collective/algorithms/algorithms.hpp"
#include "collective/choice.hpp"

namespace baton::collective::algorithms {
namespace {

// Receives an operand from each of the other ranks below `count`, waits, and folds them with `mine` into `out`.
// `out_is_free` says that no send reads `out` and that it is not `mine`.
void fold_arrivals(const Crew& crew, int count, const Buffer& mine, const Buffer& out, bool out_is_free) {
  BufferList operands = crew.list();
  operands.reserve(count);
  const int first_foreign = crew.rank == 0 ? 1 : 0;
  for (int from = 0; from < count; ++from) {
    if (from == crew.rank) {
      operands.push_back(mine);
    } else {
      operands.push_back(from == first_foreign && out_is_free ? out : crew.schedule.scratch(out.bytes));
      crew.receive(from, operands.back());
    }
  }
  crew.wait();
  Buffer partial = operands[0];
  for (int i = 1; i < count; ++i) {
    const Buffer& sum = i + 1 == count ? out : operands[first_foreign];
    crew.schedule.reduce(sum, partial, operands[i]);
    partial = sum;
  }
  crew.schedule.copy(partial, out);
}

bool is_in_place(const Call& call) { return call.in.one().base == call.out.one().base; }

void scatter_and_fold(const Crew& crew, const Blocks& in, const Buffer& out, bool out_is_free) {
  for (int i = 1; i < crew.size(); ++i) crew.send(crew.shifted(i), in[crew.shifted(i)]);
  fold_arrivals(crew, crew.size(), in[crew.rank], out, out_is_free);
}

// Slice s starts at rank s + 1 and gains an operand at each rank, so it is complete when it reaches rank s.
void fold_round_ring(const Crew& crew, const Blocks& in, const Buffer& out) {
  std::size_t largest = 0;
  for (int i = 0; i < crew.size(); ++i) largest = std::max(largest, in[i].bytes);
  const std::array halves{crew.schedule.scratch(largest), crew.schedule.scratch(largest)};
  Buffer partial = in[crew.shifted(-1)];
  for (int step = 2; step <= crew.size(); ++step) {
    const Buffer mine = in[crew.shifted(-step)];
    const Buffer arrived = slice(halves[step % 2], 0, mine.bytes);
    crew.send(crew.shifted(1), partial);
    crew.receive(crew.shifted(-1), arrived);
    crew.wait();
    partial = step == crew.size() ? out : arrived;
    crew.schedule.reduce(partial, arrived, mine);
  }
}

// In place, the result lands on operands that are still needed, so it is formed in scratch.
template <class Fold>
void reduce_scatter_with(const Crew& crew, const Call& call, Fold fold) {
  const Buffer result = call.in_place ? crew.schedule.scratch(call.out.one().bytes) : call.out.one();
  fold(result);
  crew.schedule.copy(result, call.out.one());
}

}  // namespace

void reduce_flat(const Crew& crew, const Call& call) {
  if (crew.rank == call.root)
    return fold_arrivals(crew, crew.size(), call.in.one(), call.out.one(), !is_in_place(call));
  crew.send(call.root, call.in.one());
  crew.wait();
}

void reduce_sliced(const Crew& crew, const Call& call) {
  const std::size_t unit = call.reduction->element_size;
  const BufferList in = cut(crew, call.in.one(), unit, crew.size());
  const bool at_root = crew.rank == call.root;
  const BufferList out = at_root ? cut(crew, call.out.one(), unit, crew.size()) : crew.list();
  const Buffer mine = at_root ? out[crew.rank] : crew.schedule.scratch(in[crew.rank].bytes);
  scatter_and_fold(crew, Blocks(in), mine, mine.base != in[crew.rank].base);
  gather_flat(crew, {.root = call.root, .in = mine, .out = Blocks(out)});
}

// Every rank gets every operand.
void allreduce_flat(const Crew& crew, const Call& call) {
  scatter_and_fold(crew, call.in.one(), call.out.one(), !is_in_place(call));
}

void allreduce_star(const Crew& crew, const Call& call) {
  reduce_flat(crew, reduce_of(call, call.in.one(), call.out.one(), 0));
  broadcast_flat(crew, broadcast_of(call.out.one(), 0));
}

void allreduce_sliced(const Crew& crew, const Call& call) {
  const BufferList in = cut(crew, call.in.one(), call.reduction->element_size, crew.size());
  const BufferList out = cut(crew, call.out.one(), call.reduction->element_size, crew.size());
  scatter_and_fold(crew, Blocks(in), out[crew.rank], !is_in_place(call));
  allgather_flat(crew, allgather_of(out, crew.rank));
}

void allreduce_ring(const Crew& crew, const Call& call) {
  const BufferList in = cut(crew, call.in.one(), call.reduction->element_size, crew.size());
  const BufferList out = cut(crew, call.out.one(), call.reduction->element_size, crew.size());
  fold_round_ring(crew, Blocks(in), out[crew.rank]);
  allgather_ring(crew, allgather_of(out, crew.rank));
}

void reduce_scatter_flat(const Crew& crew, const Call& call) {
  reduce_scatter_with(crew, call, [&](const Buffer& result) { scatter_and_fold(crew, call.in, result, true); });
}

void reduce_scatter_ring(const Crew& crew, const Call& call) {
  reduce_scatter_with(crew, call, [&](const Buffer& result) { fold_round_ring(crew, call.in, result); });
}

// Reduces everything to rank 0, which scatters it.
void reduce_scatter_tree(const Crew& crew, const Call& call) {
  const Buffer whole = join(crew, call.in, crew.size());
  reduce_tree(crew, reduce_of(call, whole, whole, 0));
  const BufferList slices = cut_like(crew, whole, call.in, crew.size());
  record(crew, {.pattern = Pattern::kScatter, .varying = call.varying, .in = Blocks(slices), .out = call.out});
}

// Every rank gets the operands of all before it.
void scan_flat(const Crew& crew, const Call& call) {
  for (int to = crew.rank + 1; to < crew.size(); ++to) crew.send(to, call.in.one());
  const int count = call.pattern == Pattern::kScan ? crew.rank + 1 : crew.rank;
  if (count > 0) fold_arrivals(crew, count, call.in.one(), call.out.one(), !is_in_place(call));
  crew.wait();
}

// After the step at `distance`, `running` covers this rank and the 2 * distance - 1 before it.
void scan_doubling(const Crew& crew, const Call& call) {
  const bool exclusive = call.pattern == Pattern::kExclusiveScan;
  const Buffer& out = call.out.one();
  const Buffer running = exclusive ? crew.schedule.scratch(call.in.one().bytes) : out;
  const Buffer arrived = crew.schedule.scratch(running.bytes);
  crew.schedule.copy(call.in.one(), running);
  for (int distance = 1; distance < crew.size(); distance *= 2) {
    if (crew.rank + distance < crew.size()) crew.send(crew.rank + distance, running);
    if (crew.rank >= distance) crew.receive(crew.rank - distance, arrived);
    crew.wait();
    if (crew.rank < distance) continue;
    if (exclusive && distance == 1) crew.schedule.copy(arrived, out);
    if (exclusive && distance > 1) crew.schedule.reduce(out, arrived, out);
    crew.schedule.reduce(running, arrived, running);
  }
}

}  // namespace baton::collective::algorithms

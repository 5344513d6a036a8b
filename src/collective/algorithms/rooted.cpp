// Data that flows from or to one rank: directly (flat), or along a binomial tree.
#include <algorithm>
#include <bit>

#include "collective/algorithms/algorithms.hpp"
#include "collective/choice.hpp"

namespace baton::collective::algorithms {
namespace {

// One rank's place in a binomial tree. Its subtree is itself and the `reach - 1` ranks after it round the ring, and
// its children are at the distances 1, 2, 4... below `reach`.
struct Binomial {
  Binomial(const Crew& crew, int root) {
    const int position = crew.shifted(-root);
    const int up = position & -position;
    is_root = position == 0;
    parent = crew.shifted(-up);
    reach = is_root ? crew.size() : std::min(up, crew.size() - position);
  }

  // Ranks in the subtree of the child at `distance`.
  [[nodiscard]] int reach_of(int distance) const { return std::min(distance, reach - distance); }
  [[nodiscard]] int farthest_child() const { return static_cast<int>(std::bit_floor(unsigned(reach - 1))); }

  bool is_root;
  int parent;
  int reach;
};

}  // namespace

void broadcast_flat(const Crew& crew, const Call& call) {
  if (crew.rank == call.root) {
    for (int i = 1; i < crew.size(); ++i) crew.send(crew.shifted(i), call.out.one());
  } else {
    crew.receive(call.root, call.out.one());
  }
  crew.wait();
}

void broadcast_tree(const Crew& crew, const Call& call) {
  const Binomial tree(crew, call.root);
  if (!tree.is_root) crew.receive(tree.parent, call.out.one());
  crew.wait();
  for (int distance = tree.farthest_child(); distance > 0; distance /= 2) {
    crew.send(crew.shifted(distance), call.out.one());
  }
  crew.wait();
}

// The root deals out slices, and the ranks pass them round.
void broadcast_sliced(const Crew& crew, const Call& call) {
  const Buffer& data = call.out.one();
  const Buffer stream = data.contiguous() ? data : crew.schedule.scratch(data.bytes);
  if (crew.rank == call.root) crew.schedule.copy(data, stream);
  const BufferList slices = cut(crew, stream, 1, crew.size());
  scatter_flat(crew, {.root = call.root, .in = Blocks(slices), .out = slices[crew.rank]});
  // The root's buffer may be read-only, so what comes back to it goes elsewhere.
  const bool keeps = crew.rank != call.root;
  const BufferList targets = cut(crew, keeps ? stream : crew.schedule.scratch(data.bytes), 1, crew.size());
  crew.schedule.copy(slices[crew.rank], targets[crew.rank]);
  record(crew, allgather_of(targets, crew.rank));
  if (keeps) crew.schedule.copy(stream, data);
}

void gather_flat(const Crew& crew, const Call& call) {
  if (crew.rank == call.root) {
    for (int i = 1; i < crew.size(); ++i) crew.receive(crew.shifted(i), call.out[crew.shifted(i)]);
    crew.schedule.copy_meanwhile(call.in.one(), call.out[crew.rank]);
  } else {
    crew.send(call.root, call.in.one());
  }
  crew.wait();
}

void gather_tree(const Crew& crew, const Call& call) {
  const Binomial tree(crew, call.root);
  const std::size_t block = call.in.one().bytes;
  const Buffer held = tree.reach == 1 ? call.in.one() : crew.schedule.scratch(tree.reach * block);
  if (tree.reach > 1) crew.schedule.copy(call.in.one(), slice(held, 0, block));
  for (int distance = 1; distance < tree.reach; distance *= 2) {
    crew.receive(crew.shifted(distance), slice(held, distance * block, tree.reach_of(distance) * block));
  }
  crew.wait();
  if (tree.is_root) {
    for (int i = 0; i < crew.size(); ++i) crew.schedule.copy(slice(held, i * block, block), call.out[crew.shifted(i)]);
  } else {
    crew.send(tree.parent, held);
  }
  crew.wait();
}

void scatter_flat(const Crew& crew, const Call& call) {
  if (crew.rank == call.root) {
    for (int i = 1; i < crew.size(); ++i) crew.send(crew.shifted(i), call.in[crew.shifted(i)]);
    crew.schedule.copy_meanwhile(call.in[crew.rank], call.out.one());
  } else {
    crew.receive(call.root, call.out.one());
  }
  crew.wait();
}

void scatter_tree(const Crew& crew, const Call& call) {
  const Binomial tree(crew, call.root);
  const std::size_t block = call.out.one().bytes;
  const Buffer held = tree.reach == 1 ? call.out.one() : crew.schedule.scratch(tree.reach * block);
  if (tree.is_root) {
    for (int i = 1; i < crew.size(); ++i) crew.schedule.copy(call.in[crew.shifted(i)], slice(held, i * block, block));
  } else {
    crew.receive(tree.parent, held);
  }
  crew.wait();
  for (int distance = tree.farthest_child(); distance > 0; distance /= 2) {
    crew.send(crew.shifted(distance), slice(held, distance * block, tree.reach_of(distance) * block));
  }
  if (tree.reach > 1) crew.schedule.copy(tree.is_root ? call.in[crew.rank] : slice(held, 0, block), call.out.one());
  crew.wait();
}

// Subtrees are runs of ranks only in the tree of rank 0, so an operator that does not commute goes by way of it.
void reduce_tree(const Crew& crew, const Call& call) {
  const int top = call.reduction->commutative ? call.root : 0;
  const Binomial tree(crew, top);
  Buffer partial = call.in.one();
  if (tree.reach > 1) {
    const Buffer arrived = crew.schedule.scratch(partial.bytes);
    const Buffer sum = crew.rank == call.root ? call.out.one() : crew.schedule.scratch(partial.bytes);
    for (int distance = 1; distance < tree.reach; distance *= 2) {
      crew.receive(crew.shifted(distance), arrived);
      crew.wait();
      crew.schedule.reduce(sum, partial, arrived);
      partial = sum;
    }
  }
  if (!tree.is_root) crew.send(tree.parent, partial);
  crew.wait();
  if (top == call.root) return;
  if (tree.is_root) crew.send(call.root, partial);
  if (crew.rank == call.root) crew.receive(top, call.out.one());
  crew.wait();
}

}  // namespace baton::collective::algorithms

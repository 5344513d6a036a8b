// Data that flows between all ranks unchanged.
#include <algorithm>

#include "collective/algorithms/algorithms.hpp"

namespace baton::collective::algorithms {
namespace {

// Peers that a flat exchange talks to at once. It bounds requests and unexpected messages in a big team.
constexpr int kWindow = 32;

// Ranks start with different peers, so that none is everyone's first.
void exchange_flat(const Crew& crew, const Blocks& in, const Blocks& out) {
  for (int first = 1; first < crew.size(); first += kWindow) {
    const int end = std::min(first + kWindow, crew.size());
    for (int i = first; i < end; ++i) crew.send(crew.shifted(i), in[crew.shifted(i)]);
    for (int i = first; i < end; ++i) crew.receive(crew.shifted(-i), out[crew.shifted(-i)]);
    if (first == 1) crew.schedule.copy_meanwhile(in[crew.rank], out[crew.rank]);
    crew.wait();
  }
}

// In turn t, ranks whose sum is t swap blocks. Scratch holds one large block, or many small ones.
void swap_in_place(const Crew& crew, const Blocks& blocks) {
  constexpr std::size_t kBatchBytes = 256 << 10;
  std::size_t room = std::min(kBatchBytes, total_bytes(blocks, crew.size()));
  for (int peer = 0; peer < crew.size(); ++peer) room = std::max(room, blocks[peer].bytes);
  const Buffer batch = crew.schedule.scratch(room);
  std::size_t used = 0;
  for (int turn = 0; turn < crew.size(); ++turn) {
    const int peer = (turn - crew.rank + crew.size()) % crew.size();
    if (peer == crew.rank) continue;
    const Buffer block = blocks[peer];
    if (used + block.bytes > room) {
      crew.wait();
      used = 0;
    }
    const Buffer outgoing = slice(batch, used, block.bytes);
    used += block.bytes;
    crew.schedule.copy(block, outgoing);
    crew.send(peer, outgoing);
    crew.receive(peer, block);
  }
  crew.wait();
}

}  // namespace

BufferList cut_like(const Crew& crew, const Buffer& whole, const Blocks& blocks, int count) {
  BufferList slices = crew.list();
  slices.reserve(count);
  std::size_t offset = 0;
  for (int i = 0; i < count; ++i) {
    slices.push_back(slice(whole, offset, blocks[i].bytes));
    offset += blocks[i].bytes;
  }
  return slices;
}

Buffer join(const Crew& crew, const Blocks& blocks, int count) {
  const Buffer whole = crew.schedule.scratch(total_bytes(blocks, count));
  const BufferList slices = cut_like(crew, whole, blocks, count);
  for (int i = 0; i < count; ++i) crew.schedule.copy(blocks[i], slices[i]);
  return whole;
}

void allgather_flat(const Crew& crew, const Call& call) { exchange_flat(crew, call.in.one(), call.out); }

// Each rank passes on the block that it has just received.
void allgather_ring(const Crew& crew, const Call& call) {
  crew.schedule.copy(call.in.one(), call.out[crew.rank]);
  for (int i = 0; i + 1 < crew.size(); ++i) {
    crew.send(crew.shifted(1), call.out[crew.shifted(-i)]);
    crew.receive(crew.shifted(-1), call.out[crew.shifted(-i - 1)]);
    crew.wait();
  }
}

// A rank holds a run of blocks that starts with its own, and doubles it with the run of the rank just past the end.
void allgather_bruck(const Crew& crew, const Call& call) {
  const int size = crew.size();
  std::pmr::vector<std::size_t> start(size + 1, crew.schedule.resource());
  for (int i = 0; i < size; ++i) start[i + 1] = start[i] + call.out[crew.shifted(i)].bytes;
  const Buffer held = crew.schedule.scratch(start[size]);
  const auto run = [&](int first, int count) { return slice(held, start[first], start[first + count] - start[first]); };

  crew.schedule.copy(call.in.one(), run(0, 1));
  for (int distance = 1; distance < size; distance *= 2) {
    const int count = std::min(distance, size - distance);
    crew.send(crew.shifted(-distance), run(0, count));
    crew.receive(crew.shifted(distance), run(distance, count));
    crew.wait();
  }
  for (int i = 0; i < size; ++i) crew.schedule.copy(run(i, 1), call.out[crew.shifted(i)]);
}

void alltoall_flat(const Crew& crew, const Call& call) {
  if (call.in_place) {
    swap_in_place(crew, call.out);
  } else {
    exchange_flat(crew, call.in, call.out);
  }
}

// A block that must go i ranks on is held at index i, and makes one hop for each bit of i.
void alltoall_bruck(const Crew& crew, const Call& call) {
  const int size = crew.size();
  const std::size_t block = call.in[0].bytes;
  const Buffer held = crew.schedule.scratch(size * block);
  const Buffer outgoing = crew.schedule.scratch(size / 2 * block);
  const Buffer incoming = crew.schedule.scratch(outgoing.bytes);

  for (int i = 0; i < size; ++i) crew.schedule.copy(call.in[crew.shifted(i)], slice(held, i * block, block));
  for (int distance = 1; distance < size; distance *= 2) {
    // Visits each run of indices that have the bit, with its place in the message; returns the message's length.
    const auto for_each_run = [&](auto visit) {
      std::size_t offset = 0;
      for (int first = distance; first < size; first += 2 * distance) {
        const Buffer run = slice(held, first * block, std::min(distance, size - first) * block);
        visit(run, offset);
        offset += run.bytes;
      }
      return offset;
    };
    const std::size_t bytes = for_each_run(
        [&](const Buffer& run, std::size_t at) { crew.schedule.copy(run, slice(outgoing, at, run.bytes)); });
    crew.send(crew.shifted(distance), slice(outgoing, 0, bytes));
    crew.receive(crew.shifted(-distance), slice(incoming, 0, bytes));
    crew.wait();
    for_each_run([&](const Buffer& run, std::size_t at) { crew.schedule.copy(slice(incoming, at, run.bytes), run); });
  }
  for (int i = 0; i < size; ++i) crew.schedule.copy(slice(held, i * block, block), call.out[crew.shifted(-i)]);
}

void neighbours_flat(const Crew& crew, const Call& call) {
  const auto& [sources, destinations, axes] = *call.neighbourhood;
  for (int i = 0; i < std::ssize(destinations); ++i) {
    if (destinations[i] >= 0) crew.send(destinations[i], call.in[i]);
  }
  for (int i = 0; i < std::ssize(sources); ++i) {
    // Both ends of a short periodic axis are one rank, and the block that it sends down arrives from above.
    const int index = axes ? i ^ 1 : i;
    if (sources[index] >= 0) crew.receive(sources[index], call.out[index]);
  }
  crew.wait();
}

}  // namespace baton::collective::algorithms

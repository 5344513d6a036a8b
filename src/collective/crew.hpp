#pragma once

#include <memory_resource>
#include <span>
#include <vector>

#include "collective/schedule.hpp"
#include "collective/shape.hpp"

namespace baton::collective {

using BufferList = std::pmr::vector<Buffer>;

// The ranks that an algorithm runs on (a team, one node of it, or its leaders), and the schedule that it adds to.
struct Crew {
  Schedule& schedule;
  std::span<const message::PeerId> peers;
  int rank;
  Shape shape;
  const NodeMap* nodes = nullptr;  // only where there are several, and some hold several ranks

  [[nodiscard]] int size() const { return static_cast<int>(peers.size()); }
  // The rank `distance` places on, round the ring. The distance is from -size() up.
  [[nodiscard]] int shifted(int distance) const { return (rank + distance + size()) % size(); }

  void send(int to, const Buffer& buffer) const { schedule.send(peers[to], buffer); }
  void receive(int from, const Buffer& buffer) const { schedule.receive(peers[from], buffer); }
  void wait() const { schedule.wait(); }

  [[nodiscard]] BufferList list() const { return BufferList(schedule.resource()); }
};

// Where slice `index` of `count` starts, when `bytes` are cut as evenly as multiples of `unit` allow.
inline std::size_t cut_point(std::size_t bytes, std::size_t unit, int count, int index) {
  const std::size_t units = bytes / unit;
  return (units / count * index + std::min<std::size_t>(index, units % count)) * unit;
}

// A contiguous buffer, cut so.
inline BufferList cut(const Crew& crew, const Buffer& whole, std::size_t unit, int count) {
  BufferList slices = crew.list();
  slices.reserve(count);
  for (int i = 0; i < count; ++i) {
    const std::size_t start = cut_point(whole.bytes, unit, count, i);
    slices.push_back(slice(whole, start, cut_point(whole.bytes, unit, count, i + 1) - start));
  }
  return slices;
}

inline std::size_t total_bytes(const Blocks& blocks, int count) {
  std::size_t total = 0;
  for (int i = 0; i < count; ++i) total += blocks[i].bytes;
  return total;
}

}  // namespace baton::collective

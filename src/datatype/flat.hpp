// A layout without pointers, for a device or for another process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "datatype/layout.hpp"

namespace baton::datatype {

// In place of a node's index: the part is one run.
inline constexpr std::int64_t kRunNode = -1;

// A Shape. Its lists are stretches of FlatLayout::words, given by where they begin.
struct FlatNode {
  std::int64_t form = 0;  // a Shape::Form
  std::int64_t count = 0;
  std::int64_t stride = 0;       // kStrided
  std::int64_t part_size = 0;    // kStrided and kIndexed
  std::int64_t body = kRunNode;  // kStrided and kIndexed: the node of every part
  std::int64_t offsets = 0;      // kIndexed and kMixed: `count` words
  std::int64_t starts = 0;       // kMixed: `count` + 1 words
  std::int64_t bodies = 0;       // kMixed: `count` words, the node of each part
};

// Byte b of a stream lies at base + offset + b / size * extent + (where the root puts byte b % size).
struct FlatLayout {
  std::int64_t size = 0;
  std::int64_t offset = 0;
  std::int64_t lower = 0;
  std::int64_t extent = 0;
  std::vector<FlatNode> nodes;  // each after those that it refers to; the last is the root; none if an item is one run
  std::vector<std::int64_t> words;
};

// A shape that the layout uses many times becomes one node.
FlatLayout flatten(const Layout& layout);

// The bytes are for machines of the same byte order.
std::vector<std::byte> serialise(const Layout& layout);
// Throws unless the bytes describe a layout. Its data_bounds() are computed afresh, so they can be trusted.
LayoutRef deserialise(std::span<const std::byte> serial);

}  // namespace baton::datatype

// Where the bytes of a packed stream lie in memory, in a form that a kernel can follow.
// Compiled for the GPU as well, which is why its functions are constexpr.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace baton::memory::cuda {

// Irregular layouts are a tree of nodes in one array of words. A node's fields come in this order; its lists, where it
// has them, are elsewhere in the array and are named by their position. The root is at 0, so 0 can mean "none".
enum NodeField : std::uint8_t {
  kCount,     // of parts
  kPartSize,  // bytes in each part; 0 if they differ
  kStride,    // between parts, unless there are kOffsets
  kBody,      // the node that lays out every part, unless there are kBodies; none for a run
  kOffsets,   // list: where each part lies
  kStarts,    // list, if sizes differ: where each part starts in the stream, and then the end
  kBodies,    // list: each part's node
  kNodeFields,
};

// A stretch of adjacent bytes.
struct Run {
  std::byte* data;
  std::uint64_t size;
};

// Nested loops, outermost first, around either a run or a tree.
struct View {
  static constexpr std::size_t kMostLoops = 4;
  struct Loop {
    std::uint64_t part_size;
    std::int64_t stride;
  };

  std::byte* first = nullptr;
  const std::int64_t* tree = nullptr;
  std::uint32_t depth = 0;
  std::uint32_t tree_bits = 0;  // the low bits of every size and offset in the tree, or-ed together
  std::array<Loop, kMostLoops> loops{};

  [[nodiscard]] constexpr bool contiguous() const { return depth == 0 && tree == nullptr; }

  // The rest of the run that holds a byte of the stream.
  [[nodiscard]] constexpr Run run_at(std::uint64_t byte) const {
    std::int64_t offset = 0;
    std::uint64_t size = ~std::uint64_t{0};
    for (std::size_t level = 0; level < kMostLoops; ++level) {
      if (level >= depth) break;
      size = loops[level].part_size;
      offset += static_cast<std::int64_t>(byte / size) * loops[level].stride;
      byte %= size;
    }
    for (const std::int64_t* node = tree; node != nullptr;) {
      const std::int64_t part = part_at(node, byte);
      const std::int64_t* starts = tree + node[kStarts];
      size = node[kPartSize] != 0 ? node[kPartSize] : starts[part + 1] - starts[part];
      byte -= node[kPartSize] != 0 ? part * node[kPartSize] : starts[part];
      offset += node[kOffsets] != 0 ? tree[node[kOffsets] + part] : part * node[kStride];
      const std::int64_t body = node[kBodies] != 0 ? tree[node[kBodies] + part] : node[kBody];
      node = body != 0 ? tree + body : nullptr;
    }
    return {first + offset + byte, size - byte};
  }

 private:
  [[nodiscard]] constexpr std::int64_t part_at(const std::int64_t* node, std::uint64_t byte) const {
    if (node[kPartSize] != 0) return static_cast<std::int64_t>(byte / node[kPartSize]);
    std::int64_t low = 0;
    for (std::int64_t high = node[kCount]; high - low > 1;) {
      const std::int64_t middle = (low + high) / 2;
      (static_cast<std::uint64_t>(tree[node[kStarts] + middle]) <= byte ? low : high) = middle;
    }
    return low;
  }
};

// A stream from one of its bytes on.
struct Cursor {
  View view;
  std::uint64_t offset = 0;

  static constexpr Cursor at(const std::byte* data) { return {{.first = const_cast<std::byte*>(data)}}; }
  [[nodiscard]] constexpr Run run_at(std::uint64_t byte) const { return view.run_at(offset + byte); }
};

// The argument of the kernel baton_copy.
struct CopyJob {
  Cursor to;
  Cursor from;
  std::uint64_t bytes;
  std::uint32_t unit;  // 1, 2, 4, 8 or 16: it divides every address and every run's size
};

}  // namespace baton::memory::cuda

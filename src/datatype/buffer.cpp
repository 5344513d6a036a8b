// Packing and unpacking: a walk down a Shape that hands its innermost loops to loops.hpp.
#include "datatype/buffer.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "datatype/device.hpp"
#include "datatype/loops.hpp"
#include "os/mapping.hpp"

namespace baton::datatype {
namespace {

// Bytes that pass through the first-level cache at a time, where data cannot go straight to its place.
constexpr std::size_t kStageSize = 4096;

// The two directions of a walk. `data` is the program's memory and `packed` is the stream.
struct Packing {
  using Stream = std::byte*;
  static void run(const std::byte* data, Stream packed, std::size_t size) {
    memory::copy(packed, data, size, memory::Stores::kCached);
  }
  static void strided(const std::byte* data, std::ptrdiff_t stride, Stream packed, std::size_t packed_stride,
                      std::size_t count, std::size_t size) {
    copy_strided(packed, static_cast<std::ptrdiff_t>(packed_stride), data, stride, count, size);
  }
  static constexpr auto kIndexed = gather;
  static constexpr auto kUneven = gather_uneven;
};

struct Unpacking {
  using Stream = const std::byte*;
  static void run(std::byte* data, Stream packed, std::size_t size) {
    memory::copy(data, packed, size, memory::Stores::kCached);
  }
  static void strided(std::byte* data, std::ptrdiff_t stride, Stream packed, std::size_t packed_stride,
                      std::size_t count, std::size_t size) {
    copy_strided(data, stride, packed, static_cast<std::ptrdiff_t>(packed_stride), count, size);
  }
  static constexpr auto kIndexed = scatter;
  static constexpr auto kUneven = scatter_uneven;
};

// How many of `count` items to move together, one run of each at a time; or 0 to move them item by item.
std::size_t tile_for(const Shape& item, std::ptrdiff_t stride, std::size_t count) {
  constexpr std::size_t kFewRuns = 16;
  constexpr std::size_t kTileBytes = 8192;
  if (!item.only_runs()) return 0;
  const std::size_t distance = std::max<std::size_t>(std::abs(stride), 1);
  // Records: choose each field's loop once for many of them.
  if (item.count <= kFewRuns && count > item.count) return std::max<std::size_t>(kTileBytes / distance, 16);
  // Columns of a matrix: neighbours share their cache lines.
  const bool interleaved = item.form == Shape::Form::kStrided && distance * 4 <= os::kCacheLine &&
                           static_cast<std::size_t>(std::abs(item.stride)) > os::kCacheLine;
  return interleaved && count >= 4 ? 8 : 0;
}

// Each recursive call is for a part with at most half of its parent's bytes, so there are fewer than 64 levels
// however deep the shape is.
template <class Direction>
struct Walk {
  using Stream = typename Direction::Stream;

  // Moves `bytes` of a shape's stream, after the first `skip`. `data` is where the shape's first byte lies.
  static void move(const Shape* shape, std::byte* data, std::size_t skip, std::size_t bytes, Stream packed) {
    if (shape == nullptr) return Direction::run(data + skip, packed, bytes);
    if (shape->form == Shape::Form::kStrided) {
      return move_array(shape->body.get(), shape->part_size, shape->stride, data, skip, bytes, packed);
    }
    if (shape->shapes.empty()) return move_list({shape, data, skip, bytes, packed});
    move_nested({shape, data, skip, bytes, packed});
  }

  // The same for an array of items of `size` bytes each.
  [[gnu::always_inline]] static void move_array(const Shape* item, std::size_t size, std::ptrdiff_t stride,
                                                std::byte* data, std::size_t skip, std::size_t bytes, Stream packed) {
    if (skip >= size) {
      data += static_cast<std::ptrdiff_t>(skip / size) * stride;
      skip %= size;
    }
    if (skip + bytes <= size) return move(item, data, skip, bytes, packed);
    if (skip != 0) {
      move(item, data, skip, size - skip, packed);
      data += stride;
      packed += size - skip;
      bytes -= size - skip;
    }
    const std::size_t whole = bytes / size;
    if (const std::size_t tail = bytes % size; tail != 0) {
      move(item, data + static_cast<std::ptrdiff_t>(whole) * stride, 0, tail, packed + whole * size);
    }
    if (item == nullptr) return Direction::strided(data, stride, packed, size, whole, size);
    move_items(item, size, stride, data, whole, packed);
  }

  [[gnu::noinline]] static void move_items(const Shape* item, std::size_t size, std::ptrdiff_t stride, std::byte* data,
                                           std::size_t count, Stream packed) {
    const std::size_t tile = tile_for(*item, stride, count);
    for (std::size_t done = 0; done < count; done += std::max<std::size_t>(tile, 1)) {
      std::byte* first = data + static_cast<std::ptrdiff_t>(done) * stride;
      if (tile == 0) {
        move(item, first, 0, size, packed + done * size);
        continue;
      }
      for (std::size_t run = 0; run < item->count; ++run) {
        Direction::strided(first + item->offset_of(run), stride, packed + done * size + item->start_of(run), size,
                           std::min(tile, count - done), item->size_of(run));
      }
    }
  }

  // The arguments of move().
  struct Stretch {
    const Shape* shape;
    std::byte* data;
    std::size_t skip;
    std::size_t bytes;
    Stream packed;
  };

  static void move(const Stretch& stretch) {
    move(stretch.shape, stretch.data, stretch.skip, stretch.bytes, stretch.packed);
  }

  // What a stretch has of one part of its shape.
  static Stretch within(const Stretch& stretch, std::size_t part) {
    const Shape& shape = *stretch.shape;
    const std::size_t begin = std::max(stretch.skip, shape.start_of(part));
    const std::size_t end = std::min(stretch.skip + stretch.bytes, shape.start_of(part + 1));
    return {shape.shape_of(part), stretch.data + shape.offset_of(part), begin - shape.start_of(part), end - begin,
            stretch.packed + (begin - stretch.skip)};
  }

  // For equal parts at any offsets, and for runs of any sizes.
  [[gnu::noinline]] static void move_list(const Stretch& stretch) {
    const Shape& shape = *stretch.shape;
    const std::size_t stop = stretch.skip + stretch.bytes;
    std::size_t first = shape.part_at(stretch.skip);
    const std::size_t end = stop == shape.start_of(shape.count) ? shape.count : shape.part_at(stop);
    if (first == end) return move(within(stretch, first));
    if (shape.start_of(first) != stretch.skip) move(within(stretch, first++));

    const Stream packed = stretch.packed + (shape.start_of(first) - stretch.skip);
    const std::ptrdiff_t* offsets = shape.offsets.data() + first;
    if (shape.form == Shape::Form::kMixed) {
      Direction::kUneven(packed, stretch.data, offsets, shape.starts.data() + first, end - first);
    } else if (!shape.body) {
      Direction::kIndexed(packed, stretch.data, offsets, end - first, shape.part_size);
    } else {
      for (std::size_t part = first; part < end; ++part) move(within(stretch, part));
    }
    if (shape.start_of(end) != stop) move(within(stretch, end));
  }

  // For mixed parts that are not all runs. The largest is left to the next turn of the loop.
  [[gnu::noinline]] static void move_nested(Stretch stretch) {
    while (stretch.shape != nullptr && !stretch.shape->shapes.empty()) {
      const Shape& shape = *stretch.shape;
      Stretch largest{};
      for (std::size_t part = shape.part_at(stretch.skip); shape.starts[part] < stretch.skip + stretch.bytes; ++part) {
        if (part == shape.largest) {
          largest = within(stretch, part);
        } else {
          move(within(stretch, part));
        }
      }
      if (largest.bytes == 0) return;
      stretch = largest;
    }
    move(stretch);
  }
};

template <class Direction>
void walk(const Buffer& buffer, std::size_t offset, std::size_t bytes, typename Direction::Stream packed) {
  const Piece& item = buffer.layout->data();
  Walk<Direction>::move_array(item.shape.get(), item.size, buffer.layout->extent(), displaced(buffer.base, item.offset),
                              offset, bytes, packed);
}

[[gnu::noinline]] void pack_streaming(const Buffer& from, std::size_t offset, std::span<std::byte> to) {
  alignas(os::kCacheLine) std::array<std::byte, kStageSize> stage;
  // The first step is cut short so that the others fill whole lines.
  std::size_t step = kStageSize - reinterpret_cast<std::uintptr_t>(to.data()) % os::kCacheLine;
  for (std::size_t done = 0; done < to.size(); done += step, step = kStageSize) {
    step = std::min(step, to.size() - done);
    walk<Packing>(from, offset + done, step, stage.data());
    memory::stream_part(to.data() + done, stage.data(), step);
  }
  memory::finish_streaming();
}

// The two may overlap.
void copy_run(const std::byte* from, std::byte* to, std::size_t bytes) {
  if (from < to + bytes && to < from + bytes) {
    std::memmove(to, from, bytes);
  } else {
    memory::copy(to, from, bytes, memory::Stores::kCached);
  }
}

[[gnu::noinline]] void copy_staged(const Buffer& from, const Buffer& to, std::size_t bytes) {
  alignas(os::kCacheLine) std::array<std::byte, kStageSize> stage;
  for (std::size_t done = 0; done < bytes; done += kStageSize) {
    const std::size_t step = std::min(kStageSize, bytes - done);
    walk<Packing>(from, done, step, stage.data());
    walk<Unpacking>(to, done, step, stage.data());
  }
}

}  // namespace

void pack(const Buffer& from, std::size_t offset, std::span<std::byte> to, memory::Stores stores) {
  if (to.empty()) return;
  if (from.kind != memory::Kind::kHost) return pack_from_device(from, offset, to);
  if (from.contiguous()) return memory::copy(to.data(), from.base + offset, to.size(), stores);
  if (stores == memory::Stores::kStreaming) return pack_streaming(from, offset, to);
  walk<Packing>(from, offset, to.size(), to.data());
}

void unpack(std::span<const std::byte> from, const Buffer& to, std::size_t offset) {
  if (from.empty()) return;
  if (to.kind != memory::Kind::kHost) return unpack_to_device(from, to, offset);
  if (to.contiguous()) return Unpacking::run(to.base + offset, from.data(), from.size());
  walk<Unpacking>(to, offset, from.size(), from.data());
}

void copy(const Buffer& from, const Buffer& to, std::size_t bytes) {
  if (bytes == 0) return;
  if (from.kind != memory::Kind::kHost || to.kind != memory::Kind::kHost) return copy_with_device(from, to, bytes);
  if (from.contiguous() && to.contiguous()) {
    copy_run(from.base, to.base, bytes);
  } else if (to.contiguous()) {
    walk<Packing>(from, 0, bytes, to.base);
  } else if (from.contiguous()) {
    walk<Unpacking>(to, 0, bytes, from.base);
  } else {
    copy_staged(from, to, bytes);
  }
}

}  // namespace baton::datatype

// The compiled form of a layout: a tree of loops and lists whose leaves are runs of adjacent bytes. Subtrees are
// shared, so its size follows the description and not the data.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "os/counted.hpp"

namespace baton::datatype {

// A sequence of at least two parts, none of them empty. A part is a Shape or, where that is null, one run.
// Offsets are in memory and count from the first byte sent; starts are in the packed stream.
struct Shape : os::Counted {
  enum class Form : std::uint8_t {
    kStrided,  // equal parts, `stride` apart
    kIndexed,  // equal parts at `offsets`
    kMixed,    // any parts at `offsets`
  };

  Shape() = default;
  ~Shape() override;

  [[nodiscard]] std::ptrdiff_t offset_of(std::size_t part) const {
    return form == Form::kStrided ? static_cast<std::ptrdiff_t>(part) * stride : offsets[part];
  }
  [[nodiscard]] std::size_t start_of(std::size_t part) const {
    return form == Form::kMixed ? starts[part] : part * part_size;
  }
  [[nodiscard]] std::size_t size_of(std::size_t part) const { return start_of(part + 1) - start_of(part); }
  [[nodiscard]] const Shape* shape_of(std::size_t part) const {
    return shapes.empty() ? body.get() : shapes[part].get();
  }
  // The part that holds a byte of the stream.
  [[nodiscard]] std::size_t part_at(std::size_t byte) const {
    if (byte == 0) return 0;
    if (form != Form::kMixed) return byte / part_size;
    return static_cast<std::size_t>(std::upper_bound(starts.begin(), starts.end(), byte) - starts.begin()) - 1;
  }
  [[nodiscard]] bool only_runs() const { return !body && shapes.empty(); }

  Form form = Form::kStrided;
  std::size_t count = 0;
  std::ptrdiff_t stride = 0;
  std::vector<std::ptrdiff_t> offsets;

  // Of equal parts.
  std::size_t part_size = 0;
  os::Ref<const Shape> body;

  // Of mixed parts.
  std::vector<std::size_t> starts;           // one more than there are parts
  std::vector<os::Ref<const Shape>> shapes;  // empty if all are runs
  std::size_t largest = 0;                   // the only part that can hold more than half of the bytes
};

// `size` bytes of data, of which the first lies at `offset`.
struct Piece {
  os::Ref<const Shape> shape;  // null for one run
  std::ptrdiff_t offset = 0;
  std::size_t size = 0;
};

// Both give the simplest piece that they can find, and throw if sizes overflow.
Piece repeat(const Piece& piece, std::size_t count, std::ptrdiff_t stride);
Piece concatenate(std::vector<Piece> pieces);

}  // namespace baton::datatype

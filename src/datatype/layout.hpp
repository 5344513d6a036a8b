#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "datatype/shape.hpp"
#include "os/counted.hpp"

namespace baton::datatype {

// Displacements from an item's address. `upper` is one past the end.
struct Bounds {
  std::ptrdiff_t lower = 0;
  std::ptrdiff_t upper = 0;

  // The bounds of `count` copies, `stride` apart, the first moved by `displacement`. `count` is not 0.
  [[nodiscard]] Bounds repeated(std::ptrdiff_t displacement, std::size_t count, std::ptrdiff_t stride) const;
  bool operator==(const Bounds&) const = default;
};

// Widens `hull` to take in `more`.
void widen(std::optional<Bounds>& hull, Bounds more);

// Where the bytes of one item lie relative to its address, in the order in which they are sent. Immutable.
class Layout : public os::Counted {
 public:
  Layout(Piece data, Bounds bounds, Bounds data_bounds);

  // Bytes of data in one item.
  [[nodiscard]] std::size_t size() const { return data_.size; }
  // Distance from one item of an array to the next.
  [[nodiscard]] std::ptrdiff_t extent() const { return extent_; }
  // The room that an item takes in an array, which need not hold its data. It gives the extent.
  [[nodiscard]] Bounds bounds() const { return bounds_; }
  // From the lowest byte of data to the highest.
  [[nodiscard]] Bounds data_bounds() const { return data_bounds_; }
  [[nodiscard]] const Piece& data() const { return data_; }
  // Whether an array of `count` items is one run, or nothing.
  [[nodiscard]] bool contiguous(std::size_t count) const { return count <= contiguous_items_; }

 private:
  Piece data_;
  std::size_t contiguous_items_;
  std::ptrdiff_t extent_;
  Bounds bounds_;
  Bounds data_bounds_;
};

using LayoutRef = os::Ref<const Layout>;

// The constructors take displacements and strides in bytes. They throw if a size or a bound overflows, and their
// results do not depend on their arguments staying alive.

LayoutRef bytes(std::size_t size);
// An array of `count` items.
LayoutRef contiguous(const Layout& item, std::size_t count);
// `count` arrays of `length` items each, `stride` apart.
LayoutRef strided(const Layout& item, std::size_t length, std::size_t count, std::ptrdiff_t stride);
// The same data with other bounds.
LayoutRef resized(const Layout& item, std::ptrdiff_t lower, std::ptrdiff_t extent);

// Builds index lists and records: arrays of any items, anywhere.
class Blocks {
 public:
  void add(const Layout& item, std::size_t length, std::ptrdiff_t displacement);
  [[nodiscard]] LayoutRef finish() &&;

 private:
  std::vector<Piece> pieces_;
  std::optional<Bounds> bounds_;
  std::optional<Bounds> data_bounds_;

  // The latest block before it was moved into place. Equal blocks share its shape.
  LayoutRef last_item_;
  std::size_t last_length_ = 0;
  Piece last_array_;
};

}  // namespace baton::datatype

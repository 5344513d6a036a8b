// Parts of arrays of several dimensions.
#pragma once

#include <cstddef>
#include <span>

#include "datatype/layout.hpp"

namespace baton::datatype {

// The indexes taken along one axis: `block` in a row from `first` on, and again every `period`, up to the axis's end.
struct Axis {
  std::size_t size = 0;
  std::size_t first = 0;
  std::size_t block = 0;
  std::size_t period = 0;  // at least `block`; 0 takes one block only
};

// The first axis is the one along which items are adjacent. The result has the bounds of the whole array.
LayoutRef section(const Layout& item, std::span<const Axis> axes);

}  // namespace baton::datatype

#include "datatype/array.hpp"

#include <algorithm>

#include "datatype/checked.hpp"

namespace baton::datatype {
namespace {

LayoutRef along(const Layout& item, const Axis& axis) {
  const std::ptrdiff_t extent = checked_product(axis.size, item.extent());
  Blocks blocks;
  if (axis.first < axis.size) {
    const std::size_t room = axis.size - axis.first;
    const std::size_t period = axis.period == 0 ? axis.size : axis.period;
    const std::size_t whole = room < axis.block ? 0 : (room - axis.block) / period + 1;
    if (whole != 0) {
      const std::ptrdiff_t stride = whole == 1 ? 0 : checked_product(period, item.extent());
      blocks.add(*strided(item, axis.block, whole, stride), 1, checked_product(axis.first, item.extent()));
    }
    if (const std::size_t cut = axis.first + whole * period; cut < axis.size) {
      blocks.add(item, axis.size - cut, checked_product(cut, item.extent()));
    }
  }
  return resized(*std::move(blocks).finish(), 0, extent);
}

}  // namespace

LayoutRef section(const Layout& item, std::span<const Axis> axes) {
  LayoutRef result(&item);
  for (const Axis& axis : axes) result = along(*result, axis);
  return result;
}

}  // namespace baton::datatype

#include "datatype/layout.hpp"

#include <algorithm>
#include <limits>

#include "datatype/checked.hpp"

namespace baton::datatype {
namespace {

std::size_t most_contiguous_items(const Piece& data, std::ptrdiff_t extent) {
  if (data.shape) return 0;
  const bool gapless = data.size == 0 || extent == static_cast<std::ptrdiff_t>(data.size);
  return gapless ? std::numeric_limits<std::size_t>::max() : 1;
}

}  // namespace

Bounds Bounds::repeated(std::ptrdiff_t displacement, std::size_t count, std::ptrdiff_t stride) const {
  const std::ptrdiff_t last = checked_sum(displacement, checked_product(count - 1, stride));
  return {checked_sum(lower, std::min(displacement, last)), checked_sum(upper, std::max(displacement, last))};
}

void widen(std::optional<Bounds>& hull, Bounds more) {
  hull = hull ? Bounds{std::min(hull->lower, more.lower), std::max(hull->upper, more.upper)} : more;
}

Layout::Layout(Piece data, Bounds bounds, Bounds data_bounds)
    : data_(std::move(data)),
      contiguous_items_(most_contiguous_items(data_, checked_difference(bounds.upper, bounds.lower))),
      extent_(bounds.upper - bounds.lower),
      bounds_(bounds),
      data_bounds_(data_bounds) {
  checked_difference(data_bounds.upper, data_bounds.lower);
}

LayoutRef bytes(std::size_t size) {
  const Bounds bounds{0, checked_sum(size, 0)};
  return os::make_ref<Layout>(Piece{{}, 0, size}, bounds, bounds);
}

LayoutRef contiguous(const Layout& item, std::size_t count) { return strided(item, count, 1, 0); }

LayoutRef strided(const Layout& item, std::size_t length, std::size_t count, std::ptrdiff_t stride) {
  if (length == 0 || count == 0) return bytes(0);
  const auto spread = [&](Bounds bounds) {
    return bounds.repeated(0, length, item.extent()).repeated(0, count, stride);
  };
  return os::make_ref<Layout>(repeat(repeat(item.data(), length, item.extent()), count, stride), spread(item.bounds()),
                              item.size() == 0 ? Bounds{} : spread(item.data_bounds()));
}

LayoutRef resized(const Layout& item, std::ptrdiff_t lower, std::ptrdiff_t extent) {
  return os::make_ref<Layout>(item.data(), Bounds{lower, checked_sum(lower, extent)}, item.data_bounds());
}

void Blocks::add(const Layout& item, std::size_t length, std::ptrdiff_t displacement) {
  if (length == 0) return;
  widen(bounds_, item.bounds().repeated(displacement, length, item.extent()));
  if (item.size() == 0) return;
  widen(data_bounds_, item.data_bounds().repeated(displacement, length, item.extent()));
  if (&item != last_item_.get() || length != last_length_) {
    last_array_ = repeat(item.data(), length, item.extent());
    last_length_ = length;
    if (&item != last_item_.get()) last_item_ = LayoutRef(&item);
  }
  pieces_.push_back({last_array_.shape, checked_sum(last_array_.offset, displacement), last_array_.size});
}

LayoutRef Blocks::finish() && {
  return os::make_ref<Layout>(concatenate(std::move(pieces_)), bounds_.value_or(Bounds{}),
                              data_bounds_.value_or(Bounds{}));
}

}  // namespace baton::datatype

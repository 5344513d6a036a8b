#include "file/view.hpp"

#include <algorithm>
#include <unordered_map>

#include "datatype/loops.hpp"

namespace baton::file {
namespace {

using datatype::checked_product;
using datatype::checked_sum;
using datatype::Shape;

struct Finding {
  Survey survey;
  std::ptrdiff_t end = 0;  // of its last part, from its first byte
};
using Findings = std::unordered_map<const Shape*, Finding>;

// The shapes of its parts have been surveyed.
Finding survey_shape(const Shape& shape, const Findings& known) {
  const auto finding_of = [&](std::size_t part) {
    const Shape* inner = shape.shape_of(part);
    return inner != nullptr ? known.at(inner) : Finding{{}, static_cast<std::ptrdiff_t>(shape.size_of(part))};
  };
  const bool strided = shape.form == Shape::Form::kStrided;
  Finding whole = finding_of(0);
  for (std::size_t part = 1; part < (strided ? 2 : shape.count); ++part) {
    const Finding inner = finding_of(part);
    const std::ptrdiff_t start = shape.offset_of(part);
    const Order step = start >= whole.end                   ? Order::kAscending
                       : start >= shape.offset_of(part - 1) ? Order::kOverlapping
                                                            : Order::kDescending;
    whole = {{std::max({whole.survey.order, inner.survey.order, step}), whole.survey.runs + inner.survey.runs},
             start + inner.end};
  }
  if (!strided) return whole;
  return {{whole.survey.order, whole.survey.runs / 2 * shape.count},
          shape.offset_of(shape.count - 1) + finding_of(0).end};
}

}  // namespace

Survey survey(const datatype::Layout& layout) {
  const Shape* root = layout.data().shape.get();
  if (root == nullptr) return {};
  Findings known;
  for (std::vector<const Shape*> pending{root}; !pending.empty();) {
    const Shape* shape = pending.back();
    const std::size_t before = pending.size();
    const auto need = [&](const Shape* inner) {
      if (inner != nullptr && !known.contains(inner)) pending.push_back(inner);
    };
    if (!known.contains(shape)) {
      need(shape->body.get());
      for (const auto& inner : shape->shapes) need(inner.get());
      if (pending.size() != before) continue;
      known.emplace(shape, survey_shape(*shape, known));
    }
    pending.pop_back();
  }
  return known.at(root).survey;
}

View::View(Offset displacement, datatype::LayoutRef tile)
    : displacement_(displacement), tile_(std::move(tile)), survey_(survey(*tile_)) {}

datatype::Runs View::runs(Range stretch) const {
  return datatype::Runs({nullptr, static_cast<std::size_t>(stretch.end), gapless() ? nullptr : tile_.get()},
                        stretch.begin);
}

Offset View::origin() const { return checked_sum(displacement_, gapless() ? tile_->data().offset : 0); }

Offset View::offset_of(Offset position) const {
  if (empty()) return displacement_;
  return checked_sum(origin(), runs({position, checked_sum(position, 1)}).next()->displacement);
}

Offset View::position_of(Offset offset) const {
  if (empty() || offset <= displacement_) return 0;
  const Offset tiles = tile_->extent() > 0 ? (offset - displacement_) / tile_->extent() + 1 : 1;
  Offset low = 0;
  for (Offset high = checked_product(tiles, tile_->size()); low < high;) {
    const Offset middle = low + (high - low) / 2;
    if (offset_of(middle) < offset) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

bool View::ascends(Range stretch) const {
  const datatype::Bounds data = tile_->data_bounds();
  const bool one_tile = stretch.begin / tile_->size() == (stretch.end - 1) / tile_->size();
  return survey_.order == Order::kAscending && (one_tile || tile_->extent() >= data.upper - data.lower);
}

Range View::hull(Range stretch) const {
  if (ascends(stretch)) {
    const Range exact{offset_of(stretch.begin), checked_sum(offset_of(stretch.end - 1), 1)};
    if (exact.begin >= 0) return exact;
  }
  const std::size_t first = stretch.begin / tile_->size();
  const std::size_t tiles = (stretch.end - 1) / tile_->size() - first + 1;
  const datatype::Bounds bounds = tile_->data_bounds().repeated(
      checked_sum(displacement_, checked_product(first, tile_->extent())), tiles, tile_->extent());
  if (bounds.lower < 0) fail(Cause::kArgument, "the view puts data at byte {} of the file", bounds.lower);
  return {bounds.lower, bounds.upper};
}

std::size_t View::runs_in(Range stretch) const {
  return gapless() ? 1 : (stretch.size() - 1) / (tile_->size() / survey_.runs) + 1;
}

Cursor::Cursor(const View& view, Range stretch)
    : runs_(view.runs(stretch)), origin_(view.origin()), ahead_(runs_.next_series()) {}

void Cursor::pass(std::size_t runs) {
  skip_ = 0;
  ahead_->count -= runs;
  if (ahead_->count == 0) {
    ahead_ = runs_.next_series();
  } else {
    ahead_->first.displacement += static_cast<Offset>(runs) * ahead_->stride;
  }
}

std::size_t Cursor::take_run(std::size_t most, std::vector<Series>& taken) {
  const std::size_t length = std::min(most, rest_of_run());
  append(taken, {offset(), length});
  skip_ += length;
  if (rest_of_run() == 0) pass(1);
  return length;
}

std::size_t Cursor::take_within(Offset base, std::size_t span, std::vector<Series>& taken) {
  std::size_t bytes = 0;
  while (!done() && static_cast<std::size_t>(offset() - base) < span) {
    const std::size_t room = span - (offset() - base);
    const std::size_t length = ahead_->first.length;
    if (skip_ != 0 || length > room || ahead_->count == 1) {
      bytes += take_run(room, taken);
      continue;
    }
    const std::size_t count = std::min(ahead_->count, (room - length) / ahead_->stride + 1);
    taken.push_back({{offset(), length}, ahead_->stride, count});
    bytes += count * length;
    pass(count);
  }
  return bytes;
}

void append(std::vector<Series>& runs, datatype::Run run) {
  if (!runs.empty() && runs.back().first.length == run.length) {
    Series& last = runs.back();
    const std::ptrdiff_t distance = run.displacement - last.first.displacement;
    if (last.count == 1) last.stride = distance;
    if (distance == last.stride * static_cast<Offset>(last.count)) {
      ++last.count;
      return;
    }
  }
  runs.push_back({run});
}

Range hull_of(std::span<const Series> runs) {
  const auto& [last, stride, count] = runs.back();
  return {runs.front().first.displacement, last.displacement + static_cast<Offset>((count - 1) * stride + last.length)};
}

void scatter(const std::byte* packed, std::span<const Series> runs, std::byte* image, Offset base) {
  for (const auto& [first, stride, count] : runs) {
    datatype::copy_strided(image + (first.displacement - base), stride, packed, static_cast<Offset>(first.length),
                           count, first.length);
    packed += count * first.length;
  }
}

std::size_t gather(std::span<const std::byte> image, Offset base, std::span<const Series> runs, std::byte* packed) {
  std::size_t bytes = 0;
  for (const auto& [first, stride, count] : runs) {
    const std::size_t start = first.displacement - base;
    const std::size_t whole = start + first.length > image.size() ? 0
                              : count == 1                        ? 1
                                           : std::min(count, (image.size() - start - first.length) / stride + 1);
    if (whole != 0) {
      datatype::copy_strided(packed + bytes, static_cast<Offset>(first.length), &image[start], stride, whole,
                             first.length);
    }
    bytes += whole * first.length;
    if (whole == count) continue;
    const std::span<const std::byte> cut = image.subspan(std::min(image.size(), start + whole * stride));
    std::ranges::copy(cut, packed + bytes);
    return bytes + cut.size();
  }
  return bytes;
}

}  // namespace baton::file

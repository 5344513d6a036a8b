#include "datatype/runs.hpp"

#include <algorithm>

namespace baton::datatype {

Runs::Runs(const Buffer& buffer, std::size_t offset) : layout_(buffer.layout), left_(buffer.bytes - offset) {
  if (left_ == 0) return;
  if (buffer.contiguous()) {
    ahead_ = {static_cast<std::ptrdiff_t>(offset), left_};
    return;
  }
  levels_.push_back({nullptr, layout_->data().offset, offset / layout_->size()});
  descend(offset % layout_->size());
}

void Runs::descend(std::size_t skip) {
  for (;;) {
    const auto [shape, origin, part] = levels_.back();
    const bool outermost = shape == nullptr;
    const Shape* inner = outermost ? layout_->data().shape.get() : shape->shape_of(part);
    const std::ptrdiff_t first =
        checked_sum(origin, outermost ? checked_product(part, layout_->extent()) : shape->offset_of(part));
    if (inner == nullptr) {
      ahead_ = {checked_sum(first, skip), (outermost ? layout_->size() : shape->size_of(part)) - skip};
      return;
    }
    levels_.push_back({inner, first, inner->part_at(skip)});
    skip -= inner->start_of(levels_.back().part);
  }
}

void Runs::advance() {
  while (levels_.size() > 1 && levels_.back().part + 1 == levels_.back().shape->count) levels_.pop_back();
  ++levels_.back().part;
  descend(0);
}

std::optional<Run> Runs::next() {
  if (left_ == 0) return std::nullopt;
  Run run{ahead_.displacement, 0};
  do {
    const std::size_t length = std::min(ahead_.length, left_);
    run.length += length;
    left_ -= length;
    if (left_ == 0) break;
    advance();
  } while (ahead_.displacement == checked_sum(run.displacement, run.length));
  return run;
}

std::optional<Series> Runs::next_series() {
  if (left_ == 0) return std::nullopt;
  if (levels_.empty()) return Series{*next()};
  Level& level = levels_.back();
  const Shape* loop = level.shape;
  const bool even = loop == nullptr ? ahead_.length == layout_->size()
                                    : loop->form == Shape::Form::kStrided && ahead_.length == loop->part_size;
  const std::size_t count = std::min(left_ / ahead_.length, loop == nullptr ? left_ : loop->count - level.part);
  if (!even || count < 2) return Series{*next()};
  const Series series{ahead_, loop == nullptr ? layout_->extent() : loop->stride, count};
  level.part += count - 1;
  left_ -= count * ahead_.length;
  if (left_ != 0) advance();
  return series;
}

}  // namespace baton::datatype

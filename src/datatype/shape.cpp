#include "datatype/shape.hpp"

#include "datatype/checked.hpp"
#include "os/release.hpp"

namespace baton::datatype {
namespace {

// A record of up to kRecordFields pieces takes in the runs of those that have up to kInlinedRuns, because arrays of
// records that are only runs have a loop of their own.
constexpr std::size_t kRecordFields = 32;
constexpr std::size_t kInlinedRuns = 8;

bool adjacent(const Piece& one, const Piece& next) {
  return !one.shape && !next.shape && checked_sum(one.offset, one.size) == next.offset;
}

// Drops empty pieces and joins adjacent runs.
void coalesce(std::vector<Piece>& pieces) {
  std::size_t kept = 0;
  for (Piece& piece : pieces) {
    if (piece.size == 0) continue;
    if (kept != 0 && adjacent(pieces[kept - 1], piece)) {
      pieces[kept - 1].size = checked_sum(pieces[kept - 1].size, piece.size);
    } else {
      pieces[kept++] = std::move(piece);
    }
  }
  pieces.resize(kept);
}

bool all_equal(const std::vector<Piece>& pieces) {
  return std::all_of(pieces.begin(), pieces.end(), [&](const Piece& piece) {
    return piece.size == pieces[0].size && piece.shape.get() == pieces[0].shape.get();
  });
}

bool evenly_spaced(const std::vector<Piece>& pieces, std::ptrdiff_t stride) {
  return std::adjacent_find(pieces.begin(), pieces.end(), [&](const Piece& one, const Piece& next) {
           return checked_difference(next.offset, one.offset) != stride;
         }) == pieces.end();
}

std::vector<Piece> inline_small_shapes(const std::vector<Piece>& pieces) {
  std::vector<Piece> result;
  for (const Piece& piece : pieces) {
    const Shape* shape = piece.shape.get();
    if (shape == nullptr || !shape->only_runs() || shape->count > kInlinedRuns) {
      result.push_back(piece);
      continue;
    }
    for (std::size_t part = 0; part < shape->count; ++part) {
      result.push_back({{}, checked_sum(piece.offset, shape->offset_of(part)), shape->size_of(part)});
    }
  }
  coalesce(result);
  return result;
}

void fill_mixed(Shape& shape, const std::vector<Piece>& pieces) {
  const bool nested = std::any_of(pieces.begin(), pieces.end(), [](const Piece& piece) { return bool{piece.shape}; });
  shape.form = Shape::Form::kMixed;
  shape.starts.reserve(pieces.size() + 1);
  shape.starts.push_back(0);
  for (std::size_t part = 0; part < pieces.size(); ++part) {
    shape.starts.push_back(checked_sum(shape.starts.back(), pieces[part].size));
    if (nested) shape.shapes.push_back(pieces[part].shape);
    if (pieces[part].size > pieces[shape.largest].size) shape.largest = part;
  }
}

}  // namespace

Shape::~Shape() {
  os::release_without_recursion(body);
  for (auto& shape : shapes) os::release_without_recursion(shape);
}

Piece repeat(const Piece& piece, std::size_t count, std::ptrdiff_t stride) {
  const std::size_t size = checked_product(piece.size, count);
  if (size == 0) return {};
  if (count == 1) return piece;
  if (!piece.shape && stride == static_cast<std::ptrdiff_t>(piece.size)) return {{}, piece.offset, size};

  const Shape* inner = piece.shape.get();
  std::ptrdiff_t inner_length = 0;
  const bool continues_inner = inner != nullptr && inner->form == Shape::Form::kStrided &&
                               !__builtin_mul_overflow(inner->count, inner->stride, &inner_length) &&
                               inner_length == stride;
  const auto shape = os::make_ref<Shape>();
  shape->count = continues_inner ? count * inner->count : count;
  shape->stride = continues_inner ? inner->stride : stride;
  shape->part_size = continues_inner ? inner->part_size : piece.size;
  shape->body = continues_inner ? inner->body : piece.shape;
  return {shape, piece.offset, size};
}

Piece concatenate(std::vector<Piece> pieces) {
  coalesce(pieces);
  if (pieces.size() <= kRecordFields && !all_equal(pieces)) pieces = inline_small_shapes(pieces);
  if (pieces.empty()) return {};
  const Piece& first = pieces.front();
  if (pieces.size() == 1) return first;

  const bool equal = all_equal(pieces);
  const std::ptrdiff_t stride = checked_difference(pieces[1].offset, first.offset);
  if (equal && evenly_spaced(pieces, stride)) return repeat(first, pieces.size(), stride);

  const auto shape = os::make_ref<Shape>();
  shape->count = pieces.size();
  shape->offsets.reserve(pieces.size());
  for (const Piece& piece : pieces) shape->offsets.push_back(checked_difference(piece.offset, first.offset));
  if (!equal) {
    fill_mixed(*shape, pieces);
    return {shape, first.offset, shape->starts.back()};
  }
  shape->form = Shape::Form::kIndexed;
  shape->part_size = first.size;
  shape->body = first.shape;
  return {shape, first.offset, static_cast<std::size_t>(checked_product(first.size, pieces.size()))};
}

}  // namespace baton::datatype

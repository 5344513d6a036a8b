// Which bytes of a file a rank sees. They form a stream, and a position counts its bytes.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "datatype/runs.hpp"
#include "file/storage.hpp"

namespace baton::file {

// Runs of a file. Their displacements are offsets.
using datatype::Series;

// How the runs of one item of a layout follow each other, from best to worst.
enum class Order : std::uint8_t { kAscending, kOverlapping, kDescending };

struct Survey {
  Order order = Order::kAscending;
  std::size_t runs = 1;
};

// Takes time in proportion to the description, not the data.
Survey survey(const datatype::Layout& layout);

// Copies of a tile, one extent apart, from a displacement on.
class View {
 public:
  View() : View(0, datatype::bytes(1)) {}
  View(Offset displacement, datatype::LayoutRef tile);

  [[nodiscard]] Offset displacement() const { return displacement_; }
  [[nodiscard]] bool empty() const { return tile_->size() == 0; }
  [[nodiscard]] Offset offset_of(Offset position) const;
  // The first position that is at or past an offset.
  [[nodiscard]] Offset position_of(Offset offset) const;

  // These three are about a stretch of the stream that is not empty.
  // Whether each of its bytes lies after the one before.
  [[nodiscard]] bool ascends(Range stretch) const;
  // Offsets that take in all of it. Throws if a file can have no such offsets.
  [[nodiscard]] Range hull(Range stretch) const;
  // An estimate.
  [[nodiscard]] std::size_t runs_in(Range stretch) const;

 private:
  friend class Cursor;

  [[nodiscard]] bool gapless() const { return tile_->contiguous(2); }
  [[nodiscard]] datatype::Runs runs(Range stretch) const;
  // What the displacements of runs() count from.
  [[nodiscard]] Offset origin() const;

  Offset displacement_;
  datatype::LayoutRef tile_;
  Survey survey_;
};

// Walks a stretch of a view, which must outlive it. Both ways of taking append runs, and return their bytes.
class Cursor {
 public:
  Cursor(const View& view, Range stretch);

  [[nodiscard]] bool done() const { return !ahead_; }
  // Of the next byte.
  [[nodiscard]] Offset offset() const { return origin_ + ahead_->first.displacement + static_cast<Offset>(skip_); }
  [[nodiscard]] std::size_t rest_of_run() const { return ahead_->first.length - skip_; }

  // Up to `most` bytes of the next run.
  std::size_t take_run(std::size_t most, std::vector<Series>& taken);
  // All bytes that lie less than `span` past `base`, in a stretch that ascends.
  std::size_t take_within(Offset base, std::size_t span, std::vector<Series>& taken);

 private:
  void pass(std::size_t runs);

  datatype::Runs runs_;
  Offset origin_;
  std::optional<Series> ahead_;
  std::size_t skip_ = 0;  // bytes already taken of its first run
};

// Adds a run to the last series if it continues that.
void append(std::vector<Series>& runs, datatype::Run run);

// These are for runs that ascend. `image` holds the file's bytes from `base` on.
Range hull_of(std::span<const Series> runs);
void scatter(const std::byte* packed, std::span<const Series> runs, std::byte* image, Offset base);
// Stops where the image does, and returns the bytes packed.
std::size_t gather(std::span<const std::byte> image, Offset base, std::span<const Series> runs, std::byte* packed);

}  // namespace baton::file

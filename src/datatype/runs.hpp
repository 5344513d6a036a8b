#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "datatype/buffer.hpp"

namespace baton::datatype {

// Adjacent bytes, `displacement` from a buffer's base.
struct Run {
  std::ptrdiff_t displacement = 0;
  std::size_t length = 0;

  bool operator==(const Run&) const = default;
};

// `count` runs like `first`, `stride` apart.
struct Series {
  Run first;
  std::ptrdiff_t stride = 0;
  std::size_t count = 1;
};

// The longest runs that hold a stretch of a stream, in the stream's order. It touches no data, so the buffer may stand
// for a file or for another process's memory. The layout must outlive it.
class Runs {
 public:
  // The stream's bytes from `offset` to the end of the buffer.
  explicit Runs(const Buffer& buffer, std::size_t offset = 0);

  std::optional<Run> next();
  // As many of the next runs as one loop of the layout makes. The last may touch the run after it.
  std::optional<Series> next_series();

 private:
  // A shape, and which of its parts the walk is in. With no shape, the array of items.
  struct Level {
    const Shape* shape;
    std::ptrdiff_t origin;
    std::size_t part;
  };

  // Makes ahead_ the rest of the run that lies `skip` bytes into the innermost level's part.
  void descend(std::size_t skip);
  void advance();

  const Layout* layout_;
  std::size_t left_;  // bytes not yet returned
  std::vector<Level> levels_;
  Run ahead_;  // valid while bytes are left; may go past them
};

}  // namespace baton::datatype

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "file/view.hpp"

namespace baton::file {

// Which bytes of a stretch of a file some rank has supplied. Counting them would not do, since ranks may overlap.
class Coverage {
 public:
  void reset(Range range);
  void add(std::span<const Series> runs);
  // Replaces `runs` by the longest runs that are covered.
  void list(std::vector<Series>& runs) const;

 private:
  // The first byte from `from` on that is covered, or that is not; the size of the range if there is none.
  [[nodiscard]] std::size_t find(bool covered, std::size_t from) const;

  Range range_;
  std::vector<std::uint64_t> words_;  // a bit for each byte
};

}  // namespace baton::file

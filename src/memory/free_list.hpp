#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace baton::memory {

// The free parts of some arenas, handed out by best fit. It keeps nothing in them, so they may be any kind of memory,
// or mere addresses.
class FreeList {
 public:
  struct Range {
    std::uintptr_t start = 0;
    std::size_t size = 0;
    const void* arena = nullptr;  // neighbours are joined only within one
  };

  // Returns the gap that the range has become part of.
  Range add(Range range);
  // Takes a whole gap that add() has just returned.
  void remove(Range gap);
  // `size` is not 0, and `alignment` is a power of two.
  std::optional<Range> take(std::size_t size, std::size_t alignment = 1);

  [[nodiscard]] std::size_t largest() const { return by_size_.empty() ? 0 : by_size_.rbegin()->first; }

 private:
  void insert(Range gap);

  std::map<std::uintptr_t, Range> by_start_;
  std::set<std::pair<std::size_t, std::uintptr_t>> by_size_;
};

}  // namespace baton::memory

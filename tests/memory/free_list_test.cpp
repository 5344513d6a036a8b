#include "memory/free_list.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace baton::memory {
namespace {

// Two arenas that touch, against a map of every byte.
TEST(FreeList, GivesWhatFitsAndNothingTwice) {
  constexpr std::size_t kArena = 256;
  constexpr std::size_t kFirst = 24;
  const std::array<char, 2> arenas{};
  std::vector<bool> used(kFirst + 2 * kArena);
  const auto is_free = [&](std::size_t start, std::size_t size) {
    return start >= kFirst && start + size <= used.size() &&
           (start - kFirst) / kArena == (start + size - 1 - kFirst) / kArena &&
           std::count(used.begin() + start, used.begin() + start + size, true) == 0;
  };
  FreeList list;
  list.add({kFirst, kArena, &arenas[0]});
  list.add({kFirst + kArena, kArena, &arenas[1]});

  std::mt19937 random(1);
  std::vector<FreeList::Range> taken;
  for (int step = 0; step < 5000; ++step) {
    const std::size_t size = 1 + random() % 80;
    const std::size_t alignment = std::size_t{1} << random() % 7;
    if (const auto range = list.take(size, alignment)) {
      ASSERT_TRUE(range->size == size && range->start % alignment == 0 && is_free(range->start, size));
      std::fill_n(used.begin() + range->start, size, true);
      taken.push_back(*range);
      continue;
    }
    for (std::size_t start = 0; start < used.size(); start += alignment) ASSERT_FALSE(is_free(start, size));
    std::shuffle(taken.begin(), taken.end(), random);
    for (int freed = 0; freed < 3 && !taken.empty(); ++freed, taken.pop_back()) {
      std::fill_n(used.begin() + taken.back().start, taken.back().size, false);
      list.add(taken.back());
    }
  }
  for (const FreeList::Range& range : taken) list.add(range);
  EXPECT_EQ(list.largest(), kArena);
}

}  // namespace
}  // namespace baton::memory

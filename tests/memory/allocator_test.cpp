#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "memory/device/origin.hpp"
#include "memory/free_list.hpp"
#include "os/error.hpp"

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

TEST(Origins, MangledNamesAreRefusedOrKeepTheirMeaning) {
  using device::Origin;
  EXPECT_EQ(Origin::parse(" VFIO: 1:A.0 / 2\r\n").name(), "vfio:0000:01:0a.0/2");
  const std::array<std::string, 5> seeds = {"huge", "p2pmem:0000:01:00.0", "vfio:02:1f.7/5", "dma-buf:system",
                                            "cuda:1"};
  const std::string_view letters = " :./-+09afxZ\n\xff";
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text = seeds[round % seeds.size()];
    for (int change = round % 3; change >= 0; --change) {
      text.replace(random() % (text.size() + 1), random() % 3, random() % 3, letters[random() % letters.size()]);
    }
    std::string name;
    try {
      name = Origin::parse(text).name();
    } catch (const Error& error) {
      EXPECT_EQ(error.cause(), Cause::kArgument);
      continue;
    }
    ASSERT_EQ(Origin::parse(name).name(), name) << text;
    ++accepted;
  }
  EXPECT_GT(accepted, 500);
}

}  // namespace
}  // namespace baton::memory

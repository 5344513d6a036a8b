// Every algorithm against the naive reference. One thread drives all ranks, in a seeded random order.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "collective/choice.hpp"
#include "collective/simulation.hpp"

namespace baton::collective {
namespace {

constexpr int kMostRanks = 17;
constexpr std::array kMethods{"auto",     "flat",    "star",        "tree",  "sliced",      "ring",
                              "doubling", "halving", "double-tree", "bruck", "hierarchical"};

class Algorithms : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { set_setting("BATON_COLLECTIVE_ALGORITHM", GetParam()); }
  void TearDown() override { set_setting("BATON_COLLECTIVE_ALGORITHM", "auto"); }

  static bool serves(Pattern pattern) {
    const std::string_view method = GetParam();
    return method == "auto" || name_of(choose({pattern}, {4, 2, 2})) == method;
  }

  // Twice, to show that a plan can be started again.
  void check(Simulation& simulation, const Recipe& recipe) {
    const std::uint32_t seed = random();
    SCOPED_TRACE(recipe.describe() + ", seed " + std::to_string(seed));
    Trial trial(recipe, seed);
    simulation.plan_all(trial, Form::kPersistent);
    for (int round = 0; round < 2; ++round) {
      trial.reset();
      ASSERT_TRUE(simulation.run(recipe.pattern == Pattern::kBarrier));
      for (int rank = 0; rank < recipe.ranks; ++rank) ASSERT_TRUE(trial.is_right(rank)) << "rank " << rank;
    }
  }

  std::mt19937 random{1};
};

TEST_P(Algorithms, AgreeWithTheReference) {
  for (const int nodes : {1, 4, kMostRanks}) {
    testing::World world(kMostRanks, nodes, nodes == 1 ? kMostRanks : 2);
    for (int ranks = 1; ranks <= kMostRanks; ++ranks) {
      for (const Pattern pattern : kPatternsOfTrials) {
        if (!serves(pattern)) continue;
        Simulation simulation(world, ranks, random() % 2 == 0, random);
        for (const int elements : {static_cast<int>(random() % (ranks + 1)), ranks + 1, 37}) {
          ASSERT_NO_FATAL_FAILURE(check(simulation, Recipe::random(random, pattern, ranks, elements)))
              << nodes << " nodes";
        }
      }
    }
  }
}

// A send that is not buffered waits for its receive, which shows up steps in the wrong order.
TEST_P(Algorithms, FinishWhenNoSendIsBuffered) {
  testing::World world(6, 2);
  for (const Pattern pattern : kPatternsOfTrials) {
    if (!serves(pattern)) continue;
    const int ranks = 5 + static_cast<int>(random() % 2);
    const bool whole = pattern == Pattern::kBroadcast || pattern == Pattern::kReduce || pattern == Pattern::kAllreduce;
    Simulation simulation(world, ranks, false, random);
    Recipe recipe = Recipe::random(random, pattern, ranks, whole ? 50021 : 8209);
    recipe.arithmetic = Arithmetic::kIntegerSum;
    ASSERT_NO_FATAL_FAILURE(check(simulation, recipe));
  }
}

TEST_P(Algorithms, GiveTheSameBitsOnEveryRankAndInEveryRun) {
  testing::World world(kMostRanks, 3);
  for (const int ranks : {3, 8, 13, kMostRanks}) {
    Simulation simulation(world, ranks, true, random);
    Trial trial({.pattern = Pattern::kAllreduce, .ranks = ranks, .elements = 101, .arithmetic = Arithmetic::kFloatSum},
                1);
    std::vector<std::uint32_t> first;
    for (int round = 0; round < 3; ++round) {
      trial.reset();
      simulation.plan_all(trial, Form::kNonblocking);
      ASSERT_TRUE(simulation.run(false));
      if (round == 0) first = trial.result(0);
      for (int rank = 0; rank < ranks; ++rank) ASSERT_EQ(trial.result(rank), first) << ranks << " ranks";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Algorithms, ::testing::ValuesIn(kMethods), [](const auto& parameter) {
  std::string name = parameter.param;
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
});

std::string_view chosen(Pattern pattern, std::size_t bytes, const Shape& shape, bool commutative = true) {
  return name_of(choose({pattern, false, commutative, bytes}, shape));
}

TEST(CostModel, TradesStepsForBytesAsDataGrows) {
  const Shape network{1024, 1024, 1};
  EXPECT_EQ(chosen(Pattern::kAllreduce, 8, network), "doubling");
  EXPECT_EQ(chosen(Pattern::kAllreduce, 64 << 20, network), "halving");
  EXPECT_EQ(chosen(Pattern::kAllreduce, 64 << 20, {1000, 1000, 1}), "double-tree");
  EXPECT_EQ(chosen(Pattern::kAllreduce, 64 << 20, {1000, 1000, 1}, false), "sliced");
  EXPECT_EQ(chosen(Pattern::kBroadcast, 8, network), "tree");
  EXPECT_EQ(chosen(Pattern::kBroadcast, 64 << 20, network), "sliced");
  EXPECT_EQ(chosen(Pattern::kAlltoall, 8, network), "bruck");
  EXPECT_EQ(chosen(Pattern::kAlltoall, 1 << 20, network), "flat");
}

TEST(CostModel, UsesLeadersWhereRanksShareALink) {
  EXPECT_EQ(chosen(Pattern::kAllreduce, 4096, {65536, 1024, 64}), "hierarchical");
  EXPECT_NE(chosen(Pattern::kAllreduce, 4096, {65536, 1024, 64, false, false}, false), "hierarchical");
}

TEST(CostModel, GrowsWithTheLogarithmOfTheRanksInALargeNode) {
  for (const Pattern pattern : {Pattern::kBarrier, Pattern::kBroadcast, Pattern::kAllreduce}) {
    const Problem problem{pattern, false, true, 8};
    const auto seconds = [&](int ranks) {
      return estimate(choose(problem, {ranks, 1, ranks}), problem, {ranks, 1, ranks});
    };
    EXPECT_NEAR(seconds(1024) / seconds(32), 2, 0.01);
  }
}

}  // namespace
}  // namespace baton::collective

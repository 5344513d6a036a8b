// The paths through shared memory, with a thread for each rank.
#include <gtest/gtest.h>

#include <deque>
#include <numeric>

#include "collective/node/annex.hpp"
#include "collective/trial.hpp"

namespace baton::collective {
namespace {

// Back to back, so that fast ranks run into the slots of slow ones.
void run_and_check(testing::World& world, const std::vector<os::Ref<Team>>& teams, const std::vector<Recipe>& recipes) {
  std::deque<Trial> trials;
  for (const Recipe& recipe : recipes) trials.emplace_back(recipe, trials.size());
  world.run([&](message::Engine& engine) {
    for (const Trial& trial : trials) run(*teams[engine.self()], trial.call(engine.self()));
  });
  for (std::size_t i = 0; i < trials.size(); ++i) {
    for (int rank = 0; rank < world.size(); ++rank) {
      ASSERT_TRUE(trials[i].is_right(rank)) << recipes[i].describe() << ", seed " << i << ", rank " << rank;
    }
  }
}

std::vector<Recipe> float_sums(int ranks, std::size_t elements) {
  std::vector<Recipe> recipes;
  for (const Pattern pattern : {Pattern::kAllreduce, Pattern::kReduce, Pattern::kReduceScatter}) {
    const std::size_t block = pattern == Pattern::kReduceScatter ? elements / ranks + 1 : elements;
    recipes.push_back({.pattern = pattern, .ranks = ranks, .elements = block, .arithmetic = Arithmetic::kFloatSum});
  }
  return recipes;
}

TEST(Node, BlockingCallsAgreeWithTheReference) {
  std::mt19937 random(2);
  for (const auto& [ranks, cores] : {std::pair{2, 2}, {3, 3}, {5, 5}, {2, 1}, {4, 1}, {7, 1}, {17, 1}}) {
    testing::World world(ranks, 1, cores);
    std::vector<Recipe> recipes;
    for (const Pattern pattern : kPatternsOfTrials) {
      for (const int elements : {0, 1, 1, 2, 5, 64, 65, 700, 9001 / ranks}) {
        recipes.push_back(Recipe::random(random, pattern, ranks, elements));
      }
    }
    std::shuffle(recipes.begin(), recipes.end(), random);
    run_and_check(world, whole_teams(world), recipes);
  }
}

TEST(Node, LongVectorsGoRoundTheStageManyTimes) {
  std::mt19937 random(3);
  for (const auto& [ranks, cores] : {std::pair{2, 2}, {3, 3}, {3, 1}}) {
    testing::World world(ranks, 1, cores);
    std::vector<Recipe> recipes;
    for (const Recipe& model : float_sums(ranks, 150001)) {
      for (int i = 0; i < 2; ++i) recipes.push_back(Recipe::random(random, model.pattern, ranks, model.elements));
    }
    for (const Pattern pattern :
         {Pattern::kBroadcast, Pattern::kGather, Pattern::kScatter, Pattern::kAllgather, Pattern::kAlltoall}) {
      for (int i = 0; i < 3; ++i) recipes.push_back(Recipe::random(random, pattern, ranks, 30011));
    }
    const std::uint64_t before = counted("staged_collectives");
    run_and_check(world, whole_teams(world), recipes);
    EXPECT_GT(counted("staged_collectives"), before);
  }
}

TEST(Node, SumsAreInRankOrderWhicheverWayTheyGo) {
  testing::World world(5, 1, 1);
  std::vector<Recipe> recipes;
  for (const std::size_t elements : {1, 30, 500, 20000}) {
    for (const Recipe& recipe : float_sums(5, elements)) recipes.push_back(recipe);
  }
  run_and_check(world, whole_teams(world), recipes);

  Annex::of(world[3], 3).stage_taken = true;  // as if by another thread
  const std::uint64_t staged = counted("staged_collectives");
  run_and_check(world, whole_teams(world), recipes);
  EXPECT_EQ(counted("staged_collectives"), staged);

  while (Annex::of(world[0], 0).lease(1, 0) != kNoPlot) continue;
  run_and_check(world, whole_teams(world), recipes);
}

TEST(Node, APlotIsFreeAgainOnceEveryRankHasLeft) {
  testing::World world(2);
  auto teams = whole_teams(world);
  run_and_check(world, teams, float_sums(2, 1));
  const auto& tenants = Annex::of(world[0], 0).plot_tenants;
  teams[0] = {};
  EXPECT_EQ(tenants[0], 1);
  teams[1] = {};
  EXPECT_EQ(tenants[0], 0);
  run_and_check(world, whole_teams(world), float_sums(2, 1));
}

TEST(Node, OneWaitingRankFinishesAReductionForAll) {
  testing::World world(3);
  if (!world[0].can_access(1)) GTEST_SKIP() << "cross-memory attach is denied";
  const auto teams = whole_teams(world);
  for (const Recipe& recipe : float_sums(3, 140001)) {
    const Trial trial(recipe, 1);
    std::vector<message::Request*> requests;
    requests.reserve(teams.size());
    for (const auto& team : teams)
      requests.push_back(plan(*team, trial.call(team->rank()), Form::kNonblocking)->start());
    world[1].wait(*requests[1]);
    for (int rank = 0; rank < 3; ++rank) EXPECT_TRUE(trial.is_right(rank)) << recipe.describe();
    for (int rank = 0; rank < 3; ++rank) {
      world[rank].wait(*requests[rank]);
      world[rank].release(requests[rank]);
    }
  }
}

TEST(Node, SharedWorkFallsBackOnMessages) {
  testing::World world(2);
  const auto teams = whole_teams(world);
  const Trial trial(
      {.pattern = Pattern::kAllreduce, .ranks = 2, .elements = 140001, .arithmetic = Arithmetic::kComposition}, 1);
  world.run([&](message::Engine& engine) {
    message::Request* request = plan(*teams[engine.self()], trial.call(engine.self()), Form::kNonblocking)->start();
    engine.wait(*request);
    engine.release(request);
  });
  EXPECT_TRUE(trial.is_right(0) && trial.is_right(1));
}

// What each rank is told, in its call or in the audit that follows.
std::vector<std::string> complaints(int ranks, int cores, const Recipe& usual, const Recipe& odd) {
  testing::World world(ranks, 1, cores);
  const auto teams = whole_teams(world);
  const Trial usual_trial(usual, 1);
  const Trial odd_trial(odd, 1);
  std::vector<std::string> messages(ranks);
  const auto attempt = [&](int rank, auto action) {
    try {
      action();
    } catch (const Error& error) {
      messages[rank] = error.what();
    }
  };
  world.run([&](message::Engine& engine) {
    const int rank = engine.self();
    Call call = (rank == 1 ? odd_trial : usual_trial).call(rank);
    call.name = rank == 1 ? Name("odd") : Name("usual");
    attempt(rank, [&] { run(*teams[rank], call); });
  });
  for (const auto& team : teams) attempt(team->rank(), [&] { audit(*team); });
  return messages;
}

TEST(Node, AnyTwoCallsThatDifferAreReported) {
  for (const auto& [ranks, cores] : {std::pair{2, 2}, {3, 1}}) {
    std::vector<Recipe> recipes{{.ranks = ranks}};
    for (const std::size_t elements : {1, 200, 20000}) {
      recipes.push_back({Pattern::kBroadcast, ranks, elements, 0});
      recipes.push_back({Pattern::kBroadcast, ranks, elements, 1});
      recipes.push_back({Pattern::kAllreduce, ranks, elements});
    }
    for (const Recipe& usual : recipes) {
      for (const Recipe& odd : recipes) {
        std::string all;
        for (const std::string& message : complaints(ranks, cores, usual, odd)) all += message;
        const bool names_both =
            all.find("rank 1 called odd") != std::string::npos && all.find("called usual") != std::string::npos;
        ASSERT_EQ(names_both, &usual != &odd) << usual.describe() << " against " << odd.describe() << ": " << all;
      }
    }
  }
}

TEST(Node, AComplaintGivesTheArgumentsThatDiffer) {
  EXPECT_EQ(
      complaints(2, 2, {Pattern::kAllreduce, 2, 1}, {Pattern::kAllreduce, 2, 2})[0],
      "ranks disagree about collective call 1 of their group: rank 0 called usual with 8 bytes, but rank 1 called "
      "odd with 16 bytes");
}

}  // namespace
}  // namespace baton::collective

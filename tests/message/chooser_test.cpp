#include <gtest/gtest.h>

#include "message/copy_chooser.hpp"

namespace baton::message {
namespace {

constexpr std::size_t kBytes = 1 << 20;
using Costs = std::array<os::Nanoseconds, 3>;  // by CopyMethod

// The mean time of that many transfers, on a machine with these costs.
double mean_time(CopyChooser& chooser, const Costs& costs, int transfers, bool direct_possible = true) {
  const CopyChooser::Situation situation{kBytes, false, direct_possible};
  double sum = 0;
  for (int count = 0; count < transfers; ++count) {
    const CopyMethod method = chooser.choose(situation);
    EXPECT_TRUE(direct_possible || method != CopyMethod::kDirect);
    chooser.record(situation, method, costs[static_cast<int>(method)]);
    sum += static_cast<double>(costs[static_cast<int>(method)]);
  }
  return sum / transfers;
}

TEST(CopyChooser, SettlesOnTheFastestMethodAndSpendsLittleOnTrials) {
  for (const Costs& costs :
       {Costs{10'000, 50'000, 80'000}, Costs{80'000, 10'000, 12'000}, Costs{30'000, 80'000, 10'000}}) {
    CopyChooser chooser;
    mean_time(chooser, costs, 100);
    EXPECT_LT(mean_time(chooser, costs, 10'000), 10'300);
  }
}

TEST(CopyChooser, FollowsAChangeOfWinner) {
  CopyChooser chooser;
  mean_time(chooser, {30'000, 10'000, 20'000}, 1000);
  mean_time(chooser, {30'000, 80'000, 20'000}, 100);
  EXPECT_LT(mean_time(chooser, {30'000, 80'000, 20'000}, 5000), 20'600);
  mean_time(chooser, {30'000, 10'000, 20'000}, 3000);
  EXPECT_LT(mean_time(chooser, {30'000, 10'000, 20'000}, 5000), 10'300);
}

TEST(CopyChooser, NeverPicksWhatIsImpossible) {
  CopyChooser chooser;
  mean_time(chooser, {1000, 50'000, 20'000}, 100, false);
  EXPECT_LT(mean_time(chooser, {1000, 50'000, 20'000}, 5000, false), 20'600);
}

}  // namespace
}  // namespace baton::message

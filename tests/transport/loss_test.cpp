#include <fmt/core.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "transport/go_back_n.hpp"
#include "transport/ofi/adapter.hpp"
#include "transport/ofi/guard_policy.hpp"
#include "transport/ofi/stall_watch.hpp"

namespace baton::testing {
namespace {

using namespace transport::loss;
using transport::ofi::Adapter;
using transport::ofi::GuardPolicy;
using transport::ofi::StallWatch;

// Whether a rare event's mean is within the exact 99.99% confidence interval of its count.
bool agrees(std::uint64_t count, double mean) {
  constexpr double kTail = 0.00005;
  if (mean == 0) return count == 0;
  double below = 0;
  double term = 0;
  double log_of_term = -mean;
  for (std::uint64_t each = 0; each <= count; log_of_term += std::log(mean / static_cast<double>(++each))) {
    below += std::exchange(term, std::exp(log_of_term));
  }
  return below + term > kTail && 1 - below > kTail;
}

// Runs until 2000 timeouts are due, or for as many packets as a test can afford. Returns how many there were.
std::uint64_t compare(const Path& path, const Remedies& remedies) {
  const Chances chances = chances_of_timeout(path, remedies);
  const double packets = static_cast<double>(path.packets) + 2 * remedies.guards + 1;
  const double simulated_of_each = packets * std::min(1.0, packets * std::max(path.data_loss, path.control_loss));
  const double messages = std::floor(std::min(2000 / chances.total(), 1e7 / simulated_of_each));
  const auto count = static_cast<std::uint64_t>(messages);
  const GoBackN::Tally tally = GoBackN(path, remedies, /*seed=*/count).run(count);
  const std::string line =
      fmt::format("loss {:g}/{:g}, {:3} packets, remedies {}/{}/{}, {:8.2e} messages: {:4} timeouts, model {:.1f}",
                  path.data_loss, path.control_loss, path.packets, remedies.guards, remedies.nak_copies,
                  remedies.resend_copies, messages, tally.at_least[1], messages * chances.total());
  std::puts(line.c_str());
  EXPECT_TRUE(agrees(tally.at_least[1], messages * chances.total())) << line;
  for (int pattern = 0; pattern < kPatterns; ++pattern) {
    const double mean = messages * chances.of[pattern];
    EXPECT_TRUE(agrees(tally.first[pattern], mean))
        << "pattern " << pattern << ": " << tally.first[pattern] << ", " << mean;
  }
  return tally.at_least[1];
}

TEST(LossModel, TheComparisonCanFail) {
  EXPECT_TRUE(agrees(2000, 2100) && agrees(0, 3) && agrees(1, 0.01));
  EXPECT_FALSE(agrees(2000, 2200) || agrees(2000, 1800) || agrees(0, 11) || agrees(3, 0.01) || agrees(1, 0));
}

TEST(LossModel, AgreesWithTheSimulation) {
  for (const double rate : {1e-5, 1e-4, 1e-3, 1e-2}) {
    EXPECT_GT(compare({rate, rate, 1}, {}), 1000U);
    EXPECT_GT(compare({rate, rate, 64}, {}), 1000U);
    EXPECT_GT(compare({rate, rate, 1}, {1}), 10U);
    compare({rate, rate, 16}, {2});
    compare({rate, rate, 16}, {2, 1, 1});
  }
}

TEST(LossModel, AgreesWhereTheTwoRatesDifferAndForLongMessages) {
  for (const Remedies& remedies : {Remedies{}, Remedies{1}, Remedies{2, 1, 0}, Remedies{1, 0, 1}}) {
    EXPECT_GT(compare({1e-2, 1e-3, 4}, remedies), 10U);
    EXPECT_GT(compare({1e-3, 1e-2, 4}, remedies), 10U);
    EXPECT_GT(compare({1e-2, 1e-2, 256}, remedies), 100U);
  }
}

TEST(LossModel, AgreesForASenderThatIgnoresASecondNak) {
  for (const Remedies& remedies : {Remedies{}, Remedies{2}, Remedies{2, 1, 1}}) {
    EXPECT_GT(compare({1e-2, 1e-2, 64, true}, remedies), 100U);
  }
}

TEST(LossModel, TheTailCountsRepeatedTimeouts) {
  constexpr std::uint64_t kMessages = 500'000;
  const Path path{0.05, 0.05, 1};
  const GoBackN::Tally tally = GoBackN(path, {}, 1).run(kMessages);
  for (const double quantile : {0.5, 0.95, 0.995, 0.9995}) {
    std::uint64_t timeouts = 0;
    while (static_cast<double>(tally.at_least[timeouts + 1]) > (1 - quantile) * kMessages) ++timeouts;
    EXPECT_EQ(timeouts_at(path, {}, quantile), timeouts) << quantile;
  }
  EXPECT_NEAR(static_cast<double>(losses_at({0.01, 0.01, 990'000}, 0.5)), 10'000, 2);
}

TEST(LossModel, TheFewestRemediesAreEnoughAndNoneIsSpare) {
  for (const double rate : {0.0, 1e-7, 1e-4, 1e-2}) {
    for (const std::uint64_t packets : {1, 64, 100'000}) {
      const Path path{rate, rate, packets};
      const Remedies fewest = fewest_remedies(path, 0.99999).value();
      EXPECT_EQ(timeouts_at(path, fewest, 0.99999), 0U);
      for (int Remedies::*each : {&Remedies::guards, &Remedies::nak_copies, &Remedies::resend_copies}) {
        Remedies fewer = fewest;
        EXPECT_TRUE(fewer.*each == 0 || (--(fewer.*each), timeouts_at(path, fewer, 0.99999) != 0));
      }
    }
  }
  EXPECT_FALSE(fewest_remedies({0.5, 0.5, 1000}, 0.99));
}

constexpr double kHundredGigabits = 12.5e9;

TEST(Guards, StartWithLossFollowTheModelAndStopAfterAQuietMinute) {
  GuardPolicy policy(GuardPolicy::Mode::kOnLoss, kHundredGigabits);
  policy.observe(1 * os::kSecond, 0, 1'000'000'000);
  EXPECT_EQ(policy.guards(), 0);
  policy.observe(2 * os::kSecond, 10, 1000);
  EXPECT_EQ(policy.guards(), 2);
  policy.observe(62 * os::kSecond, 0, 1'000'000'000);
  EXPECT_EQ(policy.guards(), 1);
  policy.observe(63 * os::kSecond, 0, 0);
  EXPECT_EQ(policy.guards(), 0);
}

TEST(Guards, CanBeForcedEitherWay) {
  GuardPolicy never(GuardPolicy::Mode::kNever, kHundredGigabits);
  never.observe(os::kSecond, 10, 1000);
  EXPECT_EQ(never.guards(), 0);
  EXPECT_EQ(GuardPolicy(GuardPolicy::Mode::kAlways, kHundredGigabits).guards(), 2);
}

TEST(Guards, KeepWithinThreePercentOfTheLink) {
  for (const double speed : {kHundredGigabits, kHundredGigabits / 4000}) {
    GuardPolicy policy(GuardPolicy::Mode::kAlways, speed);
    double bytes = 0;
    for (os::Nanoseconds now = 100 * os::kSecond; now < 101 * os::kSecond; now += 10 * os::kMicrosecond) {
      for (; policy.affords_one(now); policy.spend_one(now)) bytes += GuardPolicy::kBytesOnTheWire;
    }
    EXPECT_NEAR(bytes / speed, 0.03, 0.0001);
  }
}

TEST(Stalls, TakeFourLooksWithNoCompletion) {
  StallWatch watch(3);
  EXPECT_TRUE(watch.idle());
  for (const int peer : {0, 1, 2, 2, 2}) watch.submitted(peer);
  EXPECT_FALSE(watch.completed(0));
  for (trace::Ticks now = 10; now <= 30; now += 10) EXPECT_TRUE(watch.look(now).empty());
  EXPECT_FALSE(watch.completed(2));
  EXPECT_EQ(watch.look(40), std::vector{1});
  EXPECT_TRUE(watch.look(50).empty());
  EXPECT_EQ(watch.completed(1), 10U);
  EXPECT_FALSE(watch.completed(2) || watch.completed(2));
  EXPECT_TRUE(watch.look(60).empty() && watch.idle());
}

class Counters : public ::testing::Test {
 protected:
  Counters() {
    write("node_type", "1: CA");
    write("ports/1/state", "4: ACTIVE");
    write("ports/1/rate", "100 Gb/sec (4X EDR)");
    write("ports/2/state", "1: DOWN");
    write("ports/2/rate", "10 Gb/sec (4X SDR)");
  }
  ~Counters() override { std::filesystem::remove_all(folder); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << text << '\n';
  }
  void count(int timeouts, int naks, int packets) const {
    write("ports/1/hw_counters/local_ack_timeout_err", std::to_string(timeouts));
    write("ports/1/hw_counters/packet_seq_err", std::to_string(naks));
    write("ports/1/counters/port_xmit_packets", std::to_string(packets));
  }

  std::filesystem::path folder = ::testing::TempDir() + "baton-adapter-" + std::to_string(getpid());
};

TEST_F(Counters, OnlyTheirGrowthCounts) {
  count(7, 7, 1000);
  Adapter adapter = Adapter::at(folder).value();
  EXPECT_TRUE(adapter.shows_loss());
  EXPECT_EQ(adapter.bytes_per_second(), kHundredGigabits);
  const auto read = [&] {
    const Adapter::Counts counts = adapter.read();
    return fmt::format("{} in {}", counts.losses, counts.packets);
  };
  EXPECT_EQ(read(), "0 in 0");
  count(8, 10, 1500);
  EXPECT_EQ(read(), "3 in 500");
  count(0, 0, 20);
  EXPECT_EQ(read(), "0 in 0");
  count(1, 0, 30);
  EXPECT_EQ(read(), "1 in 10");
}

TEST_F(Counters, MayBeMissingAndIwarpIsLeftAlone) {
  EXPECT_FALSE(Adapter::at(folder).value().shows_loss());
  write("node_type", "4: RNIC");
  EXPECT_FALSE(Adapter::at(folder) || Adapter::at(folder / "none"));
}

}  // namespace
}  // namespace baton::testing

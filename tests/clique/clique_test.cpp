// Groups whose ranks are threads of this process. Those of real processes are tested in tests/torch.
#include "api/clique/clique.hpp"

#include <gtest/gtest.h>

#include <latch>
#include <random>
#include <thread>
#include <vector>

#include "api/clique/meeting/protocol.hpp"
#include "os/local_socket.hpp"

namespace baton::clique {
namespace {

using collective::Call;
using collective::Pattern;
using Direction = Transfer::Direction;
using Numbers = std::vector<std::int64_t>;

constexpr Options kPatient{.timeout = 120 * os::kSecond};

void on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
}

void on_ranks(int size, const std::function<void(std::unique_ptr<Clique>)>& body, const Id& id = make_id()) {
  on_threads(size, [&](int rank) { body(Clique::form(id, rank, size, kPatient)); });
}

datatype::Buffer buffer_of(const Numbers& numbers) {
  return datatype::host_bytes(numbers.data(), std::span(numbers).size_bytes());
}

Call sum_of(Numbers& numbers) {
  static const auto sum = collective::Reduction::of(memory::Operator::kSum, memory::Element::kInt64);
  const datatype::Buffer data = buffer_of(numbers);
  return {.name = "sum", .pattern = Pattern::kAllreduce, .in_place = true, .in = data, .out = data, .reduction = &sum};
}

std::int64_t sum_over(Clique& group, std::int64_t value) {
  Numbers numbers{value};
  group.run(sum_of(numbers));
  return numbers[0];
}

testing::AssertionResult fails_with(std::string_view words, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const bool found = std::string_view(error.what()).find(words) != std::string_view::npos;
    return testing::AssertionResult(found) << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

TEST(Clique, StartedCollectivesMatchThoseThatAreRunAndKeepTheirOrder) {
  on_ranks(3, [](std::unique_ptr<Clique> group) {
    std::vector<Numbers> vectors;
    for (const std::size_t count : {1, 0, 300'000, 100, 5000}) vectors.emplace_back(count, group->rank() + 1);
    std::vector<os::Ref<Work>> works;
    for (int index = 0; index < std::ssize(vectors); ++index) {
      const Call call = sum_of(vectors[index]);
      (index + group->rank()) % 3 == 0 ? group->run(call) : works.push_back(group->start(call));
    }
    for (const os::Ref<Work>& work : works) EXPECT_TRUE(work->wait());
    for (const Numbers& numbers : vectors) EXPECT_EQ(numbers, Numbers(numbers.size(), 6));
  });
}

TEST(Clique, StartedWorkFinishesWhileItsRankDoesSomethingElse) {
  std::latch finished(1);
  on_ranks(2, [&](std::unique_ptr<Clique> group) {
    Numbers small{1};
    Numbers large(1 << 18, group->rank());
    if (group->rank() == 0) {
      const auto sum = group->start(sum_of(small));
      const auto receive = group->start("receive", {Direction::kReceive, kAnyRank, 7, buffer_of(large)});
      finished.wait();
      EXPECT_TRUE(sum->wait() && receive->wait());
      EXPECT_EQ(receive->source(), 1);
    } else {
      group->run(sum_of(small));
      group->run("send", std::array{Transfer{Direction::kSend, 0, 7, buffer_of(large)}});
      finished.count_down();
    }
    EXPECT_EQ(small[0], 2);
    EXPECT_EQ(large, Numbers(large.size(), 1));
  });
}

TEST(Clique, SplitsFailAloneAndSubsetsOutliveTheirGroup) {
  on_ranks(4, [](std::unique_ptr<Clique> group) {
    const int rank = group->rank();
    const std::unique_ptr<Clique> part = group->split(rank == 3 ? -1 : 5, -rank, kPatient);
    ASSERT_EQ(part == nullptr, rank == 3);
    if (part) {
      EXPECT_EQ(part->rank(), 2 - rank);
      EXPECT_EQ(sum_over(*part, rank), 3);
      part->abort();
      EXPECT_TRUE(fails_with("aborted", [&] { sum_over(*part, 0); }));
    }
    const std::unique_ptr<Clique> pair = group->subset(std::array{rank % 2 + 2, rank % 2});
    group.reset();
    EXPECT_EQ(pair->rank(), 1 - rank / 2);
    EXPECT_EQ(sum_over(*pair, rank), 2 + rank % 2 * 2);
  });
}

TEST(Clique, AnAbortEndsTheWaitsOfEveryRank) {
  std::latch failed(2);
  on_ranks(3, [&](std::unique_ptr<Clique> group) {
    if (group->rank() == 2) return failed.wait();
    Numbers numbers{1};
    const auto sum = group->start(sum_of(numbers));
    if (group->rank() == 0) {
      EXPECT_FALSE(sum->wait(20 * os::kMillisecond));
      group->abort();
    }
    EXPECT_TRUE(fails_with("rank 0 left the group in the middle of a call", [&] { sum->wait(); }));
    EXPECT_TRUE(group->failure().has_value());
    failed.count_down();
  });
}

TEST(Clique, ATimeoutNamesTheRankThatIsLate) {
  std::latch failed(2);
  on_ranks(3, [&](std::unique_ptr<Clique> group) {
    if (group->rank() == 1) return failed.wait();
    if (group->rank() == 0) group->set_timeout(os::kMillisecond);
    EXPECT_TRUE(fails_with("rank 0 timed out after 0.001 s in sum, waiting for rank", [&] { sum_over(*group, 1); }));
    EXPECT_TRUE(fails_with("computing or stopped: rank", [&] { sum_over(*group, 1); }));
    failed.count_down();
  });
}

TEST(Clique, ARankThatHasLeftFailsOnlyThoseWhoNeedIt) {
  on_ranks(2, [](std::unique_ptr<Clique> group) {
    Numbers numbers{group->rank()};
    const std::array transfer{Transfer{group->rank() == 0 ? Direction::kReceive : Direction::kSend, 1 - group->rank(),
                                       0, buffer_of(numbers)}};
    group->run("transfer", transfer);
    EXPECT_EQ(numbers[0], 1);
    if (group->rank() == 1) return;
    EXPECT_TRUE(fails_with("rank 1 has left the group, but rank 0 waits for it in transfer",
                           [&] { group->run("transfer", transfer); }));
  });
}

TEST(Clique, LeavingCancelsAReceiveThatHasNoMessage) {
  on_ranks(2, [](std::unique_ptr<Clique> group) {
    const Numbers room(1 << 18);
    group->subset(std::array{0, 1})->start("receive", {Direction::kReceive, 1 - group->rank(), 0, buffer_of(room)});
    EXPECT_EQ(sum_over(*group, 1), 2);
  });
}

TEST(Clique, RanksThatDisagreeAllFail) {
  on_ranks(3, [](std::unique_ptr<Clique> group) {
    Numbers numbers(group->rank() == 2 ? 4 : 3);
    EXPECT_TRUE(fails_with("ranks disagree", [&] { group->run(sum_of(numbers)); }));
  });
}

TEST(Clique, FormingSaysWhatIsWrong) {
  EXPECT_TRUE(fails_with("not made by this version", [] { Clique::form({}, 0, 1); }));
  EXPECT_TRUE(fails_with("a group of 2 has no rank 2", [] { Clique::form({}, 2, 2); }));
  EXPECT_TRUE(
      fails_with("waiting for ranks 0, 2", [] { Clique::form(make_id(), 1, 3, {.timeout = 50 * os::kMillisecond}); }));

  Id id = make_id(Span::kThisMachine);
  on_threads(2, [&](int) { EXPECT_TRUE(fails_with("claim to be rank 1", [&] { Clique::form(id, 1, 2); })); });
  id = make_id(Span::kThisMachine);
  on_threads(2,
             [&](int rank) { EXPECT_TRUE(fails_with("takes the group", [&] { Clique::form(id, rank, 2 + rank); })); });
  id = make_id(Span::kThisMachine);
  const std::unique_ptr<Clique> group = Clique::form(id, 0, 1);
  EXPECT_TRUE(fails_with("the id has been used", [&] { Clique::form(id, 0, 1); }));

  const std::atomic<bool> cancelled{true};
  EXPECT_TRUE(fails_with("gave up", [&] { Clique::form(make_id(), 0, 2, {.cancelled = &cancelled}); }));
}

TEST(Clique, CallersWithoutTheSecretDoNotDisturbIt) {
  const Id id = make_id(Span::kThisMachine);
  Invitation forged = Invitation::from(id);
  forged.secret[3] ^= 1;
  EXPECT_TRUE(fails_with("refused", [&] { Clique::form(forged.to_id(), 0, 2); }));

  std::mt19937 random(1);
  const os::Descriptor silent = os::connect_to(forged.socket_name());
  for (int round = 0; round < 200; ++round) {
    // A header's fields are mostly small, so that the noise gets past the first checks.
    std::vector<std::uint32_t> noise(1 + random() % 300);
    for (std::size_t at = 0; at < noise.size(); ++at)
      noise[at] = random() % 8 == 0 ? random() : random() % (at % 2 == 0 ? 20 : 1);
    os::send_packet(os::connect_to(forged.socket_name()), std::as_bytes(std::span(noise)));
  }
  on_ranks(
      2, [](std::unique_ptr<Clique> group) { EXPECT_EQ(sum_over(*group, 1), 2); }, id);
}

}  // namespace
}  // namespace baton::clique

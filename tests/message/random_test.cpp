// Seeded random traffic between real engines, stepped in random order from one thread, against a reference matcher.
#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "message/exchange.hpp"

namespace baton::testing {
namespace {

using message::kAnyPeer;
using message::kAnyTag;
using message::Label;

constexpr int kRanks = 3;

struct Operation {
  int rank;
  Label label;
  Bytes data;
  message::Request* request = nullptr;
  bool checked = false;  // a send: some receive has accounted for it
};

class Traffic {
 public:
  Traffic(std::uint64_t seed, bool crowded) : random_(seed), world_(kRanks, 1, crowded ? 1 : kRanks) {}

  void step() {
    const int rank = below(kRanks);
    const int choice = below(100);
    if (choice < 25) {
      start_send(rank, size());
    } else if (choice < 50) {
      start_receive(rank, {context(), below(4) == 0 ? kAnyTag : below(3), below(6) == 0 ? kAnyPeer : below(kRanks)});
    } else if (choice < 55) {
      cancel_one(below(2) == 0 ? sends_ : receives_);
    } else if (choice < 56) {
      for (int count = below(300); count > 0; --count) start_send(rank, below(40));
    } else if (choice < 80) {
      world_[rank].poll();
    } else if (choice < 90) {
      work(world_[rank], 1 + below(4));
    } else {  // two ranks wait at once
      int rounds = below(3);
      world_[rank].wait_until([&] { return work(world_[(rank + 1) % kRanks], 1), rounds-- == 0; });
    }
  }

  // Cancels the receives that nothing will match, and receives every message that is left.
  void finish() {
    settle();
    for (Operation& receive : receives_) world_[receive.rank].cancel(*receive.request);
    for (int rank = 0; rank < kRanks; ++rank) {
      for (const message::Context context : {kContext, kContext + 4}) {
        while (const auto seen = world_[rank].probe({context, kAnyTag, kAnyPeer})) {
          start_receive(rank, {context, seen->tag, seen->peer}, seen->bytes);
        }
      }
    }
    settle();
  }

  // The reference: in the order of their posting, each receive takes the earliest matching message left from its
  // source.
  void check() {
    for (const Operation& receive : receives_) {
      ASSERT_TRUE(receive.request->done());
      const message::Outcome& got = receive.request->outcome;
      std::span<const std::byte> expected;
      if (!got.cancelled) {
        const Operation* send = take_earliest(receive, receive.label.peer == kAnyPeer ? got.peer : receive.label.peer);
        ASSERT_NE(send, nullptr);
        expected = std::span(send->data).first(std::min(send->data.size(), receive.data.size()));
        ASSERT_EQ(got.peer, send->rank);
        ASSERT_EQ(got.tag, send->label.tag);
        ASSERT_EQ(got.bytes, expected.size());
        ASSERT_EQ(got.error, expected.size() < send->data.size() ? Cause::kTruncated : Cause::kNone);
      }
      ASSERT_TRUE(starts_with(receive.data, expected));
      ASSERT_TRUE(
          starts_with(std::span(receive.data).subspan(expected.size()), blank(receive.data.size() - expected.size())));
    }
    for (const Operation& send : sends_) {
      ASSERT_TRUE(send.request->done());
      ASSERT_NE(send.checked, send.request->outcome.cancelled);
    }
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }
  message::Context context() { return kContext + (below(8) == 0 ? 4 : 0); }
  std::size_t size() {
    constexpr std::array<int, 8> kLimits{18, 200, 1100, 20'000, 70'000, 100'000, 200'000, 400'000};
    const int limit = below(200) == 0 ? 2 << 20 : kLimits[below(kLimits.size())];
    return limit - 1 - below(limit < 20 ? limit : limit / 2);
  }

  void start_send(int rank, std::size_t bytes) {
    Operation& send =
        sends_.emplace_back(Operation{rank, {context(), below(3), below(kRanks)}, pattern(bytes, random_())});
    const auto mode = below(8) == 0 ? message::SendMode::kSynchronous : message::SendMode::kStandard;
    send.request = world_[rank].start_send(send.label, buffer_of(send.data), mode);
  }
  void start_receive(int rank, Label label) { start_receive(rank, label, std::max(size(), size())); }
  void start_receive(int rank, Label label, std::size_t bytes) {
    Operation& receive = receives_.emplace_back(Operation{rank, label, blank(bytes)});
    receive.request = world_[rank].start_receive(label, buffer_of(receive.data));
  }
  void cancel_one(std::deque<Operation>& operations) {
    if (operations.empty()) return;
    Operation& victim =
        operations[operations.size() - 1 - below(std::min<int>(6, static_cast<int>(operations.size())))];
    world_[victim.rank].cancel(*victim.request);
  }
  void settle() {
    for (int round = 0; round < 2000; ++round) world_.poll();
  }

  const Operation* take_earliest(const Operation& receive, int source) {
    for (Operation& send : sends_) {
      if (send.checked || send.request->outcome.cancelled || send.rank != source || send.label.peer != receive.rank ||
          send.label.context != receive.label.context ||
          (receive.label.tag != kAnyTag && receive.label.tag != send.label.tag)) {
        continue;
      }
      send.checked = true;
      return &send;
    }
    return nullptr;
  }

  std::mt19937_64 random_;
  World world_;
  std::deque<Operation> sends_;
  std::deque<Operation> receives_;
};

TEST(RandomTraffic, AgreesWithTheReferenceMatcher) {
  constexpr std::array<const char*, 4> kMethods{"measured", "direct", "cached", "streaming"};
  const std::uint64_t used = counter("offers_used");
  const std::uint64_t first = 1000 * static_cast<std::uint64_t>(GTEST_FLAG_GET(random_seed));
  for (std::uint64_t seed = first; seed < first + 120 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const Override method("BATON_COPY", kMethods[seed % kMethods.size()]);
    const Override budget("BATON_UNEXPECTED_BUDGET", seed % 5 == 0 ? "50K" : "64M");
    Traffic traffic(seed, seed % 7 == 0);
    for (int step = 0; step < 250; ++step) traffic.step();
    traffic.finish();
    traffic.check();
  }
  EXPECT_GT(counter("offers_used"), used);
}

}  // namespace
}  // namespace baton::testing

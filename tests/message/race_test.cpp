// The races of docs/protocol.md, each forced by stepping two real engines from one thread.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include "message/exchange.hpp"
#include "support/deny_attach.hpp"

namespace baton::testing {
namespace {

using message::kAnyPeer;
using message::kAnyTag;
using message::Outcome;
using message::Request;
using message::SendMode;

class Race : public ::testing::Test {
 protected:
  Request* send(const Bytes& data, int tag = 0, SendMode mode = SendMode::kStandard) {
    return sender.start_send({kContext, tag, 1}, buffer_of(data), mode);
  }
  Request* receive(Bytes& data, int tag = 0, int source = 0) {
    return receiver.start_receive({kContext, tag, source}, buffer_of(data));
  }
  void settle() {
    for (int round = 0; round < 500; ++round) world.poll();
  }
  Outcome outcome(const Request* request) {
    for (int round = 0; round < 100'000 && !request->done(); ++round) world.poll();
    EXPECT_TRUE(request->done());
    return request->outcome;
  }
  // A waiting receiver first gives the sender a moment to turn up.
  static void work_alone(message::Engine& engine) {
    work(engine);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    work(engine);
  }
  bool direct() { return sender.can_access(1); }

  World world{2};
  message::Engine& sender = world[0];
  message::Engine& receiver = world[1];
  const Bytes small = pattern(100, 1);
  const Bytes large = pattern(kLarge, 2);
  Bytes first = blank(kLarge);
  Bytes second = blank(kLarge);
  const Bytes untouched = blank(kLarge);
};

TEST_F(Race, AnEarlyReceiveFillsWhileItsRankMakesNoCall) {
  const Request* in = receive(first);
  sender.poll();
  const Request* out = send(large);
  work(sender);
  EXPECT_EQ(out->done(), direct());
  EXPECT_EQ(starts_with(first, large), direct());
  EXPECT_EQ(outcome(in).bytes, kLarge);
  EXPECT_TRUE(starts_with(first, large));
}

TEST_F(Race, WithoutSpeculationItDoesNot) {
  const Override off("BATON_SPECULATION", "off");
  const Request* in = receive(first);
  const Request* out = send(large);
  work(sender);
  EXPECT_FALSE(out->done());
  EXPECT_TRUE(starts_with(first, untouched));
  outcome(in);
  EXPECT_TRUE(starts_with(first, large));
}

TEST_F(Race, ALateReceivePublishesItsBufferAndCopiesNothing) {
  const Request* out = send(large);
  receiver.poll();
  receive(first);
  EXPECT_TRUE(starts_with(first, untouched));
  work(sender);
  EXPECT_EQ(out->done(), direct());
  EXPECT_EQ(starts_with(first, large), direct());
}

TEST_F(Race, AWaitingReceiverReadsWhileTheSenderMakesNoCall) {
  const Request* out = send(large);
  const Request* in = receive(first);
  work_alone(receiver);
  EXPECT_EQ(in->done(), direct());
  outcome(out);
  outcome(in);
  EXPECT_TRUE(starts_with(first, large));
}

TEST_F(Race, AnOfferAndAnEnvelopeThatCrossArePaired) {
  const std::uint64_t used = counter("offers_used");
  const Request* in = receive(first);
  send(large);
  work(sender);
  outcome(in);
  EXPECT_EQ(counter("offers_used"), used + 1);
  EXPECT_TRUE(starts_with(first, large));
}

TEST_F(Race, ASmallMessageSpendsAnOfferAndNoLaterSendWritesThere) {
  const Request* in = receive(first);
  sender.poll();
  send(small);
  const Request* out = send(large);
  work(sender);
  EXPECT_FALSE(out->done());
  EXPECT_EQ(outcome(in).bytes, small.size());
  EXPECT_TRUE(starts_with(first, small));
  EXPECT_TRUE(starts_with(std::span(first).subspan(small.size()), std::span(untouched).subspan(small.size())));
}

TEST_F(Race, ASmallMessageBehindAWriteInFlightGoesToTheNextReceive) {
  const Request* one = receive(first);
  const Request* two = receive(second);
  send(large);
  work(sender, 2);
  send(small);
  EXPECT_EQ(outcome(two).bytes, small.size());
  EXPECT_EQ(outcome(one).bytes, kLarge);
  EXPECT_TRUE(starts_with(first, large));
  EXPECT_TRUE(starts_with(second, small));
}

TEST_F(Race, NoBytePastTheEndOfAShortBufferIsWritten) {
  for (const std::size_t capacity : {std::size_t{0}, std::size_t{7}, kLarge / 2 + 3}) {
    for (const bool receiver_works : {false, true}) {
      first = untouched;
      const Request* in = receiver.start_receive({kContext, 0, 0}, datatype::host_bytes(first.data(), capacity));
      const Request* out = send(large);
      work_alone(receiver_works ? receiver : sender);
      EXPECT_EQ(outcome(in).error, Cause::kTruncated);
      EXPECT_EQ(in->outcome.bytes, capacity);
      EXPECT_EQ(outcome(out).error, Cause::kNone);
      EXPECT_TRUE(starts_with(first, std::span(large).first(capacity)));
      EXPECT_TRUE(starts_with(std::span(first).subspan(capacity), std::span(untouched).subspan(capacity)));
    }
  }
}

TEST_F(Race, NothingIsWrittenAfterACancelThatSucceeded) {
  Request* cancelled = receive(first);
  const Request* next = receive(second);
  sender.poll();
  receiver.cancel(*cancelled);
  ASSERT_TRUE(cancelled->done() && cancelled->outcome.cancelled);
  send(large);
  work(sender);
  outcome(next);
  EXPECT_TRUE(starts_with(first, untouched));
  EXPECT_TRUE(starts_with(second, large));
}

TEST_F(Race, APairedOfferCannotBeCancelledEvenByASmallMessage) {
  for (const Bytes* data : {&small, &large}) {
    Request* in = receive(first);
    sender.poll();
    send(*data);
    receiver.cancel(*in);
    EXPECT_FALSE(outcome(in).cancelled);
    EXPECT_TRUE(starts_with(first, *data));
  }
}

TEST_F(Race, CancelledOffersGiveTheirSlotsBack) {
  for (int tag = 0; tag < 64; ++tag) {
    receiver.cancel(*receive(first, tag));
    world.poll();
  }
  const std::uint64_t made = counter("offers_made");
  for (int tag = 0; tag < 16; ++tag) receive(first, tag);
  EXPECT_GT(counter("offers_made"), made);
}

TEST_F(Race, AnEarlierWildcardOrSmallReceiveGetsTheMessage) {
  const Request* wildcard = receive(first, kAnyTag, kAnyPeer);
  const Request* named = receive(second);
  send(large);
  work(sender);
  outcome(wildcard);
  EXPECT_TRUE(starts_with(first, large));
  EXPECT_FALSE(named->done());
  EXPECT_TRUE(starts_with(second, untouched));

  Bytes few = blank(8);
  const Request* narrow = receive(few, 5);
  receive(second, 5);
  send(large, 5);
  work(sender);
  EXPECT_EQ(outcome(narrow).error, Cause::kTruncated);
  EXPECT_TRUE(starts_with(second, untouched));
}

TEST_F(Race, TheSenderWritesNothingOnceTheReceiverHasReadItAll) {
  if (!direct()) GTEST_SKIP() << "the receiver cannot read without cross-memory attach";
  const Request* in = receive(first);
  const Request* out = send(large);
  work_alone(receiver);
  ASSERT_TRUE(in->done());
  first = untouched;
  work(sender);
  EXPECT_TRUE(out->done());
  EXPECT_TRUE(starts_with(first, untouched));
}

TEST_F(Race, WhatTheKernelRefusesToCopyIsStaged) {
  if (!direct() || !receiver.can_access(0)) GTEST_SKIP() << "nothing is copied directly";
  std::jthread([&] {  // the filter lasts as long as this thread
    ASSERT_TRUE(deny_attach());
    for (message::Engine* worker : {&sender, &receiver}) {
      first = untouched;
      const Request* in = receive(first);
      const Request* out = send(large);
      work_alone(*worker);
      EXPECT_EQ(outcome(in).error, Cause::kNone);
      EXPECT_EQ(outcome(out).error, Cause::kNone);
      EXPECT_TRUE(starts_with(first, large));
    }
  })
      .join();
}

TEST_F(Race, AnOfferOlderThanTheSendersHistoryResetsAllOffers) {
  const std::uint64_t resets = counter("offer_resets");
  const Request* one = receive(first);
  const Request* two = receive(second);
  send(small);
  for (int count = 0; count < 100; ++count) send(small, 1);
  send(large);
  work(sender);
  EXPECT_EQ(counter("offer_resets"), resets + 1);
  EXPECT_EQ(outcome(one).bytes, small.size());
  EXPECT_EQ(outcome(two).bytes, kLarge);
  EXPECT_TRUE(starts_with(second, large));
}

TEST_F(Race, OffersThatAlwaysMissBecomeRareAndRecoverWhenTheyHit) {
  const std::uint64_t made = counter("offers_made");
  for (int round = 0; round < 5000; ++round) {
    Request* in = receive(first);
    sender.release(send(small));
    outcome(in);
    receiver.release(in);
  }
  EXPECT_LT(counter("offers_made") - made, 40U);

  const std::uint64_t used = counter("offers_used");
  for (int round = 0; round < 10; ++round) {
    const Request* in = receive(first);
    send(large);
    outcome(in);
  }
  EXPECT_GE(counter("offers_used") - used, 9U);
}

TEST_F(Race, AnUnmatchedSendIsCancelledWithoutTheReceiversHelp) {
  for (const bool already_arrived : {false, true}) {
    Request* out = send(small, 0, SendMode::kSynchronous);
    if (already_arrived) receiver.poll();
    sender.cancel(*out);
    EXPECT_TRUE(out->done() && out->outcome.cancelled);
    receiver.poll();
    EXPECT_FALSE(receiver.probe({kContext, kAnyTag, kAnyPeer}));
  }
}

TEST_F(Race, ASynchronousSendEndsOnlyOnceMatched) {
  for (const std::size_t size : {0, 8, 5000}) {
    const Bytes data = pattern(size, 4);
    const Request* out = send(data, 0, SendMode::kSynchronous);
    settle();
    EXPECT_FALSE(out->done());
    const Request* in = receive(first);
    outcome(out);
    EXPECT_EQ(outcome(in).bytes, size);
    EXPECT_TRUE(starts_with(first, data));
  }
}

TEST_F(Race, PastTheBudgetOnlyEnvelopesTravel) {
  const Override budget("BATON_UNEXPECTED_BUDGET", "100K");
  const Bytes data = pattern(1000, 5);
  std::vector<Request*> sends;
  for (int count = 0; count < 2000; ++count) {
    sends.push_back(send(data));
    world.poll();
  }
  EXPECT_LT(std::count_if(sends.begin(), sends.end(), [](const Request* one) { return one->done(); }), 200);
  for (const Request* out : sends) {
    Bytes in = blank(data.size());
    outcome(receive(in));
    outcome(out);
    ASSERT_TRUE(starts_with(in, data));
  }
  EXPECT_TRUE(send(data)->done());
}

TEST_F(Race, MoreSendsThanThereAreClaimsAllArrive) {
  const int count = transport::shm::kClaims + 100;
  const Bytes data = pattern(2000, 6);
  std::vector<Request*> sends;
  for (int tag = 0; tag < count; ++tag) {
    sends.push_back(send(data, tag, SendMode::kSynchronous));
    receiver.poll();
  }
  for (int tag = count; tag-- > 0;) {
    Bytes in = blank(data.size());
    outcome(receive(in, tag));
    outcome(sends[tag]);
    ASSERT_TRUE(starts_with(in, data));
  }
}

TEST_F(Race, APeerThatStopsReadingDoesNotHoldUpMessagesToOthers) {
  World three(3);
  const Bytes data = pattern(message::kEagerLimit, 7);
  for (int count = 0; count < 100; ++count) three[0].start_send({kContext, 0, 1}, buffer_of(data));
  EXPECT_TRUE(three[0].start_send({kContext, 0, 2}, buffer_of(data))->done());
}

TEST_F(Race, NorDoEnoughOfThemToHoldEveryBlock) {
  World many(60);
  const Bytes data = pattern(message::kEagerLimit, 7);
  for (int rank = 2; rank < many.size(); ++rank) many[0].start_send({kContext, 0, rank}, buffer_of(data));
  for (const Bytes* message : {&large, &data}) {
    if (message == &data && !direct()) return;
    const Request* out = many[0].start_send({kContext, 0, 1}, buffer_of(*message));
    const auto run = [&](const Request* request) {
      for (int round = 0; round < 5000 && !request->done(); ++round) many[0].poll(), many[1].poll();
      return request->done();
    };
    EXPECT_TRUE(message == &large || run(out));  // still buffered
    EXPECT_TRUE(run(many[1].start_receive({kContext, 0, 0}, buffer_of(first))) && run(out));
    EXPECT_TRUE(starts_with(first, *message));
  }
}

TEST_F(Race, CancelledSendsThatNobodyLooksForGiveTheirClaimsBack) {
  for (std::uint32_t round = 0; round < 2 * transport::shm::kClaims; ++round) {
    Request* out = send(small, 0, SendMode::kSynchronous);
    receiver.poll();
    sender.cancel(*out);
    ASSERT_TRUE(out->done()) << round;
    sender.release(out);
  }
}

// The receiver's oldest transfers can only be staged, and the sender's oldest are ones that it leaves to the receiver.
TEST_F(Race, TransfersFarBackInTheQueueAreServed) {
  constexpr int kEach = 8;
  constexpr std::size_t kBytes = 128 << 10;
  const datatype::LayoutRef spaced = datatype::strided(*datatype::bytes(8), 1, kBytes / 8, 16);
  std::vector<Bytes> buffers(2 * kEach, blank(2 * kBytes));
  std::vector<Request*> receives;
  for (int tag = 0; tag < 2 * kEach; ++tag) {
    const datatype::Buffer in =
        tag < kEach ? datatype::items(buffers[tag].data(), 1, *spaced) : buffer_of(buffers[tag]);
    receives.push_back(receiver.start_receive({kContext, tag, 0}, in));
  }
  sender.poll();
  for (int tag = 0; tag < 2 * kEach; ++tag)
    sender.start_send({kContext, tag, 1}, datatype::host_bytes(large.data(), kBytes));
  receiver.wait_until([&] {
    sender.poll();
    return std::all_of(receives.begin(), receives.end(), [](const Request* one) { return one->done(); });
  });
  for (Request* in : receives) receiver.release(in);
  EXPECT_TRUE(starts_with(buffers.back(), std::span(large).first(kBytes)));
}

TEST_F(Race, SilentPeersAreNoLongerPolledAndAreStillHeard) {
  World many(20);
  for (int round = 0; round < 2; ++round) {
    for (int rank = 1; rank < many.size(); ++rank) many[rank].send({kContext, 0, 0}, buffer_of(small));
    for (int rank = 1; rank < many.size(); ++rank) {
      EXPECT_EQ(many[0].receive({kContext, 0, kAnyPeer}, buffer_of(first)).bytes, small.size());
    }
    const std::uint64_t dropped = counter("channels_unwatched");
    while (counter("channels_unwatched") < dropped + 10) many[0].poll();
  }
}

TEST_F(Race, ProcessesOfTwoJobsAttachThroughASegmentOfTheirOwn) {
  World other(1);
  const os::Descriptor bridge(memfd_create("bridge", MFD_CLOEXEC));
  const std::vector<message::ProcessName> names{other[0].name_of(0), sender.name_of(0), sender.name_of(1)};
  for (message::Engine* engine : {&other[0], &sender, &receiver}) {
    engine->attach(os::Descriptor(dup(bridge.get())), names);
  }
  const Request* out = other[0].start_send({kContext, 0, other[0].peer_named(names[2])}, buffer_of(large));
  const Request* in = receive(first, 0, kAnyPeer);
  while (!in->done() || !out->done()) {
    other.poll();
    receiver.poll();
  }
  EXPECT_EQ(receiver.name_of(in->outcome.peer), names[0]);
  EXPECT_TRUE(starts_with(first, large));
}

TEST(Budget, HoldsAgainstASenderThatNeverWaits) {
  const Override budget("BATON_UNEXPECTED_BUDGET", "1M");
  for (const std::size_t size : {1000, 100'000}) {
    World world(2);
    const Bytes data = pattern(size, 1);
    std::size_t left_at_once = 0;
    for (bool done = true; done && left_at_once < 5000; world[1].poll()) {
      message::Request* send = world[0].start_send({kContext, 0, 1}, buffer_of(data));
      done = send->done();
      left_at_once += done ? 1 : 0;
      world[0].release(send);
    }
    EXPECT_GT(left_at_once, 0);
    EXPECT_LE(left_at_once, (1 << 20) / size + 257);  // a sender looks for packets once in 256 sends
  }
}

TEST(Lanes, APeerThatStopsReadingHoldsHalfTheBlocksHoweverManyLanesItHas) {
  World world(3);
  world[0].expect_threads();
  const Bytes data = pattern(message::kEagerLimit, 1);
  for (int lane = 0; lane < message::kLanes; ++lane) {
    const message::Context context = world[0].fresh_context();
    while (world[0].try_send({context, 0, 1}, buffer_of(data))) {
    }
  }
  EXPECT_TRUE(world[0].try_send({kContext, 0, 2}, buffer_of(data)));
}

}  // namespace
}  // namespace baton::testing

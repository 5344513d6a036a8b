// The protocol between two engines over loopback tcp, and what the network does with strangers, nonsense and silence.
#include <gtest/gtest.h>

#include <future>
#include <random>

#include "message/exchange.hpp"
#include "transport/endpoint_owner.hpp"

namespace baton::testing {
namespace {

using message::Engine;
using message::Outcome;
using message::Request;
using message::SendMode;
namespace ofi = transport::ofi;

constexpr os::Nanoseconds kAfterLingering = 10 * os::kMillisecond;  // and long before a leaver runs out of patience

// How much a counter has grown.
class Growth {
 public:
  explicit Growth(std::string_view name) : name_(name), before_(counter(name)) {}
  std::uint64_t operator*() const { return counter(name_) - before_; }

 private:
  std::string_view name_;
  std::uint64_t before_;
};

class Network : public ::testing::Test {
 protected:
  explicit Network(const char* use_of_helper = "spare-core") : helper("BATON_HELPER_THREAD", use_of_helper) { sync(); }

  Request* send(const Bytes& data, int tag = 0, SendMode mode = SendMode::kStandard) {
    return sender.start_send({kContext, tag, 1}, buffer_of(data), mode);
  }
  Request* receive(Bytes& data, int tag = 0) { return receiver.start_receive({kContext, tag, 0}, buffer_of(data)); }
  Outcome outcome(const Request* request) {
    EXPECT_TRUE(soon([&] { return world.poll(), request->done(); }));
    return request->outcome;
  }
  // Only that engine makes calls.
  static Outcome outcome_alone(Engine& engine, const Request* request) {
    EXPECT_TRUE(soon([&] { return engine.poll(), request->done(); }));
    return request->outcome;
  }
  // Afterwards each has read whatever the other sent before.
  void sync() {
    for (const int rank : {0, 1}) {
      world[rank].start_send({kContext + 4, 0, 1 - rank}, {});
      outcome(world[1 - rank].start_receive({kContext + 4, 0, rank}, {}));
    }
  }

  const Bytes small = pattern(100, 1);
  const Bytes large = pattern(kLarge, 2);
  Bytes first = blank(kLarge);
  Bytes second = blank(kLarge);
  const Bytes untouched = blank(kLarge);
  const Growth read{"network_bytes_read"};
  const Growth written{"network_bytes_written"};
  const Override helper;
  World world{2, 2, 2, Between::kNetwork};
  Engine& sender = world[0];
  Engine& receiver = world[1];
};

// The protocol takes no step unless the test polls.
class NetworkRace : public Network {
 protected:
  NetworkRace() : Network("off") {}
};

TEST_F(Network, AnEarlyReceiveIsWrittenWhileNeitherRankMakesACall) {
  const Request* in = receive(first);
  sync();
  const Request* out = send(large);
  EXPECT_TRUE(soon([&] { return in->done() && out->done(); }));
  EXPECT_TRUE(starts_with(first, large));
  EXPECT_EQ(*written, kLarge);
  EXPECT_EQ(*read, 0U);
}

TEST_F(Network, ALateReceiveReadsWhileNeitherRankMakesACall) {
  const Request* out = send(large);
  sync();
  const Request* in = receive(first);
  EXPECT_TRUE(soon([&] { return in->done() && out->done(); }));
  EXPECT_TRUE(starts_with(first, large));
  EXPECT_EQ(*read, kLarge);
  EXPECT_EQ(*written, 0U);
}

TEST_F(Network, LayoutsAreStagedWhileTheSenderComputes) {
  const datatype::LayoutRef spaced = datatype::strided(*datatype::bytes(8), 1, kLarge / 16, 16);
  const datatype::Buffer from = datatype::items(large.data(), 1, *spaced);
  Request* const out = sender.start_send({kContext, 0, 1}, from);
  EXPECT_EQ(receiver.receive({kContext, 0, 0}, buffer_of(first)).bytes, from.bytes);
  datatype::pack(from, 0, std::span(second).first(from.bytes));
  EXPECT_TRUE(starts_with(first, second));
  EXPECT_EQ(*read + *written, 0U);
  sender.wait(*out);
  sender.release(out);
}

TEST_F(Network, ASenderThatComputesStillAnswersACancel) {
  Request* cancelled = receive(first);
  const Request* next = receive(second);
  receiver.cancel(*cancelled);
  EXPECT_TRUE(outcome_alone(receiver, cancelled).cancelled);
  send(large);
  outcome(next);
  EXPECT_TRUE(starts_with(first, untouched));
  EXPECT_TRUE(starts_with(second, large));
}

TEST_F(Network, AReceiverThatComputesStillDropsACancelledSend) {
  for (const Bytes* data : {&small, &large}) {
    Request* out = send(*data, 0, SendMode::kSynchronous);
    sender.cancel(*out);
    EXPECT_TRUE(outcome_alone(sender, out).cancelled);
    EXPECT_FALSE(receiver.probe({kContext, message::kAnyTag, message::kAnyPeer}));
  }
}

TEST_F(Network, ASleeperIsWokenByTheNetwork) {
  const Growth sleeps("sleeps");
  const std::jthread waiter([&] { receiver.receive({kContext, 0, 0}, buffer_of(first)); });
  EXPECT_TRUE(soon([&] { return *sleeps > 0; }));
  send(small);
}

TEST_F(NetworkRace, ALoneMessageLeavesBeforeItsSendReturns) {
  for (int count = 1; count <= 20; ++count) {
    const Growth frames("network_frames");
    EXPECT_TRUE(sender.try_send({kContext, 0, 1}, buffer_of(small)));
    EXPECT_EQ(*frames, 1U);
    if (count % 2 == 0) sender.poll();
    if (count % 2 != 0) std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

TEST_F(NetworkRace, TheEndOfABurstLeavesWithNoFurtherCall) {
  for (int tag = 0; tag < 1000; ++tag) EXPECT_TRUE(send(small, tag)->done());
  EXPECT_EQ(outcome_alone(receiver, receive(first, 999)).bytes, small.size());
}

TEST_F(NetworkRace, AnOfferAndAnEnvelopeThatCrossArePaired) {
  const Growth used("offers_used");
  const Bytes middling = pattern(5000, 3);  // too small to look for offers
  const Request* in = receive(first);
  const Request* out = send(middling, 0, SendMode::kSynchronous);
  outcome_alone(sender, out);
  outcome(in);
  EXPECT_TRUE(starts_with(first, middling));
  EXPECT_EQ(*used, 1U);
}

TEST_F(NetworkRace, TheSenderRefusesToWithdrawWhatItHasPaired) {
  for (const Bytes* data : {&small, &large}) {
    Request* in = receive(first);
    sync();
    send(*data);
    receiver.cancel(*in);
    EXPECT_FALSE(outcome(in).cancelled);
    EXPECT_TRUE(starts_with(first, *data));
  }
}

TEST_F(NetworkRace, ASendThatAnOfferWillTakeIsNotCancelled) {
  const Request* in = receive(first);
  Request* out = send(small, 0, SendMode::kSynchronous);  // too small to look for offers
  sender.cancel(*out);
  EXPECT_FALSE(outcome(out).cancelled);
  EXPECT_EQ(outcome(in).bytes, small.size());
}

// Neither small send looks for offers, so the receiver matches the first before the sender gives up on its offer.
TEST_F(NetworkRace, AfterAResetTheReceiverFetchesWhatItHadLeftToTheSender) {
  const Growth resets("offer_resets");
  const Bytes middling = pattern(5000, 3);
  const Request* in = receive(first);
  Request* withdrawn = receive(second, 2);
  receiver.cancel(*withdrawn);
  const Request* out = send(middling, 0, SendMode::kSynchronous);
  for (int count = 0; count < 100; ++count) ASSERT_TRUE(sender.try_send({kContext, 1, 1}, {}));
  EXPECT_EQ(outcome(in).bytes, middling.size());
  EXPECT_TRUE(outcome(withdrawn).cancelled);
  outcome(out);
  EXPECT_EQ(*resets, 1U);
  EXPECT_TRUE(starts_with(first, middling));
}

TEST_F(NetworkRace, NoBytePastTheEndOfAShortBufferIsWritten) {
  for (const std::size_t capacity : {std::size_t{0}, std::size_t{7}, kLarge / 2 + 3}) {
    for (const bool early : {false, true}) {
      first = untouched;
      const Request* out = early ? nullptr : send(large);
      sync();
      const Request* in = receiver.start_receive({kContext, 0, 0}, datatype::host_bytes(first.data(), capacity));
      sync();
      if (early) out = send(large);
      EXPECT_EQ(outcome(in).error, Cause::kTruncated);
      EXPECT_EQ(outcome(out).error, Cause::kNone);
      EXPECT_TRUE(starts_with(first, std::span(large).first(capacity)));
      EXPECT_TRUE(starts_with(std::span(first).subspan(capacity), std::span(untouched).subspan(capacity)));
    }
  }
}

TEST(SlowWire, AMessageTakesItsLatencyAndItsBytesWhileNeitherRankMakesACall) {
  const Override latency("BATON_TEST_LATENCY_MICROSECONDS", "20000");
  const Override bandwidth("BATON_TEST_BANDWIDTH", "30M");
  const Bytes data = pattern(kLarge, 1);
  Bytes in = blank(kLarge);
  World world(2, 2, 2, Between::kNetwork);
  const os::Nanoseconds start = os::now();
  world[0].start_send({kContext, 0, 1}, buffer_of(data));
  const Request* receive = world[1].start_receive({kContext, 0, 0}, buffer_of(in));
  EXPECT_TRUE(soon([&] { return receive->done(); }));
  EXPECT_GE(os::now() - start, (100 + 3 * 20) * os::kMillisecond);
  EXPECT_TRUE(in == data);
}

// Rank 0 is an engine, and rank 1 a bare endpoint that can say anything.
class Nonsense : public ::testing::Test {
 protected:
  void expect_engine_unharmed() {
    ASSERT_TRUE(soon([&] {
      return other.poll(),
             link.try_send({message::kEager, 1, kContext}, buffer_of(data), 0, data.size(), ofi::Haste::kNone);
    }));
    Bytes in = blank(data.size());
    const Request* request = engine.start_receive({kContext, 1, 1}, buffer_of(in));
    EXPECT_TRUE(soon([&] { return engine.poll(), other.poll(), request->done(); }));
    EXPECT_TRUE(in == data);
  }

  const Bytes data = pattern(100, 1);
  Bytes posted = blank(kLarge);
  const Growth dropped{"network_dropped"};
  const Jobs jobs{2, 2, 2, Between::kNetwork};
  Engine engine{jobs.member(0)};
  ofi::Endpoint other{jobs.member(1), idle_owner()};
  ofi::Link& link = other.link(0);
  std::mt19937_64 random{1};
};

TEST_F(Nonsense, FramesOfAnotherJobAndBrokenOnesAreDropped) {
  const auto card = message::read_body<ofi::Card>(jobs.member(1).exchange->card_of(0));
  ofi::Fabric stranger(2, ofi::kLargestFrame, true);
  const ofi::Fabric::Address address = stranger.resolve(card.address);
  const auto deliver = [&](ofi::FrameHeader header, std::size_t claimed, std::size_t length) {
    Bytes frame = pattern(std::max<std::size_t>(length, 64), 2);
    std::memcpy(frame.data(), &header, sizeof header);
    ofi::write_packet_header(&frame[sizeof header], {message::kEager, 1, kContext}, claimed);
    const std::uint64_t before = *dropped;
    ofi::Operation operation;
    bool sent = false;
    bool completed = false;
    EXPECT_TRUE(soon([&] {
      sent = sent || stranger.send(address, {frame.data(), length}, nullptr, operation) == 0;
      completed |= !stranger.poll().empty();
      engine.poll();
      return completed && *dropped == before + 1;
    })) << length;
  };
  constexpr std::size_t kHeaders = sizeof(ofi::FrameHeader) + sizeof(ofi::PacketHeader);
  deliver({card.secret ^ 1, 1, 0, 0, 0}, 8, kHeaders + 8);
  deliver({card.secret, 2, 0, 0, 0}, 8, kHeaders + 8);
  deliver({card.secret, 0, 0, 0, 0}, 8, kHeaders + 8);
  deliver({card.secret, 1, 0, 0, 64}, 8, kHeaders + 8);
  deliver({card.secret, 1, 1U << 30, 0, 0}, 8, kHeaders + 8);
  deliver({card.secret, 1, 0, 0, 0}, 9, kHeaders + 8);
  deliver({card.secret, 1, 0, 0, 0}, 8, kHeaders + 9);
  deliver({card.secret, 1, 0, 0, 0}, 8, 5);
  expect_engine_unharmed();
}

TEST_F(Nonsense, RandomBytesAreNeverTakenForWholePackets) {
  for (int round = 0; round < 20'000; ++round) {
    Bytes frame(sizeof(ofi::FrameHeader) + random() % 100);
    for (std::size_t at = sizeof(ofi::FrameHeader); at < frame.size(); ++at) {
      frame[at] = std::byte(random() % 4 == 0 ? random() % 32 : 0);
    }
    if (!ofi::check_frame(frame, 0, 1)) continue;
    std::span<const std::byte> rest = std::span(frame).subspan(sizeof(ofi::FrameHeader));
    std::size_t accounted = sizeof(ofi::FrameHeader);
    while (const auto packet = ofi::take_packet(rest)) accounted += sizeof(ofi::PacketHeader) + packet->payload.size();
    ASSERT_EQ(accounted, frame.size());
  }
}

TEST_F(Nonsense, PacketsThatMakeNoSenseAreDropped) {
  const Request* receive = engine.start_receive({kContext, 0, 1}, buffer_of(posted));
  const Request* elsewhere = engine.start_send({kContext, 0, 0}, buffer_of(posted));
  constexpr std::array<std::size_t, 7> kSizes{
      0, 4, 9, sizeof(message::Accept), sizeof(message::Announce), message::kOfferPayload, 200};
  for (int round = 0; round < 20'000; ++round) {
    Bytes payload(kSizes[random() % kSizes.size()]);
    for (std::byte& one : payload) one = std::byte(random() % 8 == 0 ? random() : 0);
    const transport::Header header{static_cast<std::uint8_t>(random() % (message::kDevice + 2)),
                                   static_cast<std::int32_t>(random() % 70) - 2, random() % 2 * random()};
    ASSERT_TRUE(link.try_send(header, buffer_of(payload), 0, payload.size(), ofi::Haste::kCertain));
    if (round % 64 == 0) engine.poll(), other.poll();
  }
  expect_engine_unharmed();
  EXPECT_GT(*dropped, 10'000U);
  EXPECT_FALSE(receive->done() || elsewhere->done());
  EXPECT_TRUE(posted == blank(kLarge));
}

// Two bare endpoints that have spoken. What rank 0 gives up for is in `verdict`.
class Faults : public ::testing::Test {
 protected:
  Faults() {
    one->start();
    other->start();
    one->link(1).try_send({}, {}, 0, 0, ofi::Haste::kUrgent);
    EXPECT_TRUE(soon([&] { return other->link(0).next() != nullptr; }));
  }

  const Override timeout{"BATON_NETWORK_TIMEOUT", "1"};
  std::promise<std::string> given_up;
  std::future<std::string> verdict = given_up.get_future();
  const Jobs jobs{2, 2, 2, Between::kNetwork};
  std::optional<ofi::Endpoint> one{std::in_place, jobs.member(0),
                                   idle_owner([this](const std::string& why) { given_up.set_value(why); })};
  std::optional<ofi::Endpoint> other{std::in_place, jobs.member(1), idle_owner([](const std::string&) {})};
};

TEST_F(Faults, APeerThatOnlyComputesIsAliveAndOneThatFallsSilentIsNamed) {
  EXPECT_EQ(verdict.wait_for(std::chrono::milliseconds(1500)), std::future_status::timeout);
  other->stop();
  const std::string why = verdict.get();
  EXPECT_NE(why.find("has lost rank 1 on"), std::string::npos) << why;
  EXPECT_NE(why.find("within 1 s"), std::string::npos) << why;
}

TEST_F(Faults, APeerThatHasLeftIsNotMissed) {
  EXPECT_TRUE(soon([&] { return other->poll(), other->leave(kAfterLingering); }));
  other.reset();
  EXPECT_EQ(verdict.wait_for(std::chrono::milliseconds(1300)), std::future_status::timeout);
}

TEST_F(Faults, APeerThatHasComeBackIsMissedAgain) {
  EXPECT_TRUE(soon([&] { return other->poll(), other->leave(kAfterLingering); }));
  const Growth frames("network_frames");
  other->come_back();
  EXPECT_TRUE(soon([&] { return *frames > 2; }));  // heartbeats
  other->stop();
  EXPECT_NE(verdict.get().find("has lost rank 1"), std::string::npos);
}

TEST_F(Faults, AKeyOpensOnlyItsOwnBuffer) {
  Bytes source = pattern(2000, 1);
  Bytes target = blank(2000);
  const ofi::Registration from(*one, {source.data(), source.size()}, ofi::Access::kRead);
  const ofi::Registration to(*other, {target.data(), 1000}, ofi::Access::kWrite);
  one->link(1).start_copy(ofi::Link::Direction::kWrite, from, to.remote(), 1001, 0);
  one->expect_absence();
  EXPECT_NE(verdict.get().find("has lost rank 1"), std::string::npos);
  EXPECT_TRUE(target == blank(2000));
}

}  // namespace
}  // namespace baton::testing

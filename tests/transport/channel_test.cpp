// What is special to shared memory. job_test.cpp has the suite that every transport passes.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <random>

#include "message/exchange.hpp"
#include "transport/shm/channel.hpp"

namespace baton::transport::shm {
namespace {

using testing::Bytes;

struct End {
  End(const os::Descriptor& segment, int self)
      : doorbell(std::random_device()()),
        port(os::Descriptor(dup(segment.get())), 2, self, doorbell),
        channel(port, {1 - self}) {}

  os::Doorbell doorbell;
  Port port;
  Channel channel;
};

class ChannelTest : public ::testing::Test {
 protected:
  os::Descriptor segment{memfd_create("test", MFD_CLOEXEC)};
  std::array<End, 2> ends{End(segment, 0), End(segment, 1)};
};

TEST_F(ChannelTest, AConversationStaysOnOneLineAndInOneBlock) {
  const Bytes data = testing::pattern(4000, 1);
  const std::byte* first_block = nullptr;
  for (int turn = 0; turn < 20; ++turn) {
    ASSERT_TRUE(ends[turn % 2].channel.try_send({}, data));
    Channel& reader = ends[1 - turn % 2].channel;
    const Slot* slot = reader.next();
    EXPECT_LT(reinterpret_cast<std::uintptr_t>(slot) % 4096, os::kCacheLine);
    if (turn == 0) first_block = reader.open(*slot).payload.data();
    if (turn % 2 == 0) {
      EXPECT_EQ(reader.open(*slot).payload.data(), first_block);
    }
    reader.consume(*slot);
  }
}

TEST_F(ChannelTest, PayloadLeftInALineIsNeverTakenForAPacket) {
  Channel& writer = ends[0].channel;
  Channel& reader = ends[1].channel;
  std::mt19937 random(1);
  std::deque<Bytes> in_flight;
  for (std::uint32_t number = 0; number < 200'000; ++number) {
    // Each word is the stamp that some packet will have, about one lap later.
    std::array<std::uint32_t, 16> stamps{};
    stamps.fill((number + 128 + random() % 128) % 0x10000 | random() % 2 << 16);
    const auto bytes = std::as_bytes(std::span(stamps)).first(random() % 4 == 0 ? random() % 65 : random() % 17);
    if (writer.try_send({}, bytes)) in_flight.emplace_back(bytes.begin(), bytes.end());
    for (const std::size_t left = number % 20'000 < 1000 ? 200 : 0; in_flight.size() > left; in_flight.pop_front()) {
      const Slot* slot = reader.next();
      ASSERT_NE(slot, nullptr);
      ASSERT_TRUE(std::ranges::equal(reader.open(*slot).payload, in_flight.front()));
      reader.consume(*slot);
    }
    ASSERT_EQ(reader.next() == nullptr, in_flight.empty());
  }
}

TEST_F(ChannelTest, OnlyASleeperIsRung) {
  ASSERT_TRUE(ends[0].channel.try_send({}, Bytes()));
  EXPECT_FALSE(ends[1].doorbell.await(0));
  ends[1].port.set_sleep(Sleep::kUntilPacket);
  ASSERT_TRUE(ends[0].channel.try_send({}, Bytes()));
  EXPECT_TRUE(ends[1].doorbell.await(0));
}

TEST_F(ChannelTest, AProcessThatDoesNotHoldTheCookieIsNotThePeer) {
  ends[0].port.segment().member(1).cookie ^= 1;
  EXPECT_FALSE(ends[0].channel.cross_memory().works());
}

}  // namespace
}  // namespace baton::transport::shm

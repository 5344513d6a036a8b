#include <gtest/gtest.h>
#include <sys/mman.h>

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
        channel(port, 1 - self) {}

  os::Doorbell doorbell;
  Port port;
  Channel channel;
  std::deque<std::pair<Header, Bytes>> expected;
};

class ChannelTest : public ::testing::Test {
 protected:
  os::Descriptor segment{memfd_create("test", MFD_CLOEXEC)};
  std::array<End, 2> ends{End(segment, 0), End(segment, 1)};
};

// Bursts of every length take packets through the mailbox, the ring and the blocks, and wrap every counter.
TEST_F(ChannelTest, PacketsArriveWholeAndInOrder) {
  std::mt19937 random(1);
  for (int burst = 0; burst < 30'000; ++burst) {
    const int side = static_cast<int>(random() % 2);
    const bool sending = random() % 2 == 0;
    for (auto count = 1 + random() % (burst % 50 == 0 ? 600 : 4); count > 0; --count) {
      Channel& channel = ends[side].channel;
      if (sending) {
        const Header header{static_cast<std::uint8_t>(random()), static_cast<std::int32_t>(random()), random()};
        Bytes data = testing::pattern(random() % (random() % 100 == 0 ? Channel::kLargestPayload + 1 : 40), random());
        if (channel.try_send(header, data)) ends[1 - side].expected.emplace_back(header, std::move(data));
        continue;
      }
      const Slot* slot = channel.next();
      ASSERT_EQ(slot == nullptr, ends[side].expected.empty());
      if (slot == nullptr) break;
      const Packet packet = channel.open(*slot);
      const auto& [header, data] = ends[side].expected.front();
      ASSERT_TRUE(packet.header.type == header.type && packet.header.tag == header.tag &&
                  packet.header.context == header.context);
      ASSERT_TRUE(packet.payload.size() == data.size() && testing::starts_with(packet.payload, data));
      channel.consume(*slot);
      ends[side].expected.pop_front();
    }
  }
}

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

TEST_F(ChannelTest, OnlyASleeperIsRung) {
  ASSERT_TRUE(ends[0].channel.try_send({}, {}));
  EXPECT_FALSE(ends[1].doorbell.await(0));
  ends[1].port.set_sleep(Sleep::kUntilPacket);
  ASSERT_TRUE(ends[0].channel.try_send({}, {}));
  EXPECT_TRUE(ends[1].doorbell.await(0));
}

TEST_F(ChannelTest, AProcessThatDoesNotHoldTheCookieIsNotThePeer) {
  ends[0].port.segment().member(1).cookie ^= 1;
  EXPECT_FALSE(ends[0].channel.cross_memory().works());
}

}  // namespace
}  // namespace baton::transport::shm

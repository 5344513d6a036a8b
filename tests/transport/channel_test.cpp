// What is special to shared memory. job_test.cpp has the suite that every transport passes.
#include <gtest/gtest.h>
#include <sys/mman.h>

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

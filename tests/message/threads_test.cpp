// Engines used by several threads at once, with real waiting and sleeping.
#include <gtest/gtest.h>

#include <random>

#include "message/exchange.hpp"

namespace baton::testing {
namespace {

using message::Engine;
using message::kAnyPeer;
using message::kAnyTag;

void in_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
}

// First in the file, because a process's engine is shared for good once a second thread has used it.
TEST(Threads, ASecondThreadJoinsWhileTheFirstIsBusy) {
  World world(1);
  const auto talk_to_self = [&](int tag) {
    for (std::uint64_t round = 0; round < 20'000; ++round) {
      std::uint64_t echo = 0;
      world[0].send({kContext, tag, 0}, datatype::host_bytes(&round, sizeof round));
      world[0].receive({kContext, tag, 0}, datatype::host_bytes(&echo, sizeof echo));
      ASSERT_EQ(echo, round);
    }
  };
  world[0].poll();
  const std::jthread second(talk_to_self, 1);
  talk_to_self(0);
}

TEST(Threads, PairsOfThreadsExchangeMixedSizes) {
  for (const char* spin : {"0", "1000"}) {
    const Override awake("BATON_SPIN_MICROSECONDS", spin);
    World world(2);
    world.run([](Engine& engine) {
      in_threads(3, [&](int tag) {
        std::mt19937 random(tag);
        const int other = 1 - engine.self();
        for (int round = 0; round < 150; ++round) {
          const std::size_t size = random() % (std::size_t{1} << random() % 21);
          const Bytes out = pattern(size, round + engine.self());
          Bytes in = blank(size);
          message::Request* receive =
              engine.start_receive({kContext, tag, round % 3 == 0 ? kAnyPeer : other}, buffer_of(in));
          engine.send({kContext, tag, other}, buffer_of(out));
          engine.wait(*receive);
          engine.release(receive);
          ASSERT_TRUE(starts_with(in, pattern(size, round + other)));
        }
      });
    });
  }
}

// 9 ranks have fewer lanes than there are contexts here, and 40 have one.
TEST(Threads, AFullLaneHoldsUpOnlyTheContextsThatShareIt) {
  for (const auto& [ranks, lanes] : {std::pair(2, 8), std::pair(9, 4), std::pair(40, 1)}) {
    World world(ranks);
    world[0].expect_threads();
    const int last = ranks - 1;
    std::vector<std::pair<message::Context, int>> sent;
    int filled = 0;
    for (int made = 0; made < 2 * message::kLanes; ++made) {
      const message::Context context = world[0].fresh_context();
      int count = 0;
      while (world[0].try_send({context, count, last}, {})) ++count;
      filled += count > static_cast<int>(transport::shm::kRingSlots / 2) ? 1 : 0;
      sent.emplace_back(context, count);
    }
    EXPECT_EQ(filled, lanes);
    for (const auto& [context, count] : sent) {
      for (int tag = 0; tag < count; ++tag) ASSERT_EQ(world[last].receive({context, kAnyTag, kAnyPeer}, {}).tag, tag);
    }
  }
}

TEST(Threads, EachMessageArrivesOnceWhenManyThreadsPostAtOnce) {
  constexpr int kThreads = 4;
  constexpr int kEach = 500;
  std::vector<std::atomic<int>> arrivals(std::size_t{2} * kThreads * kEach);
  World world(3);
  world.run([&](Engine& engine) {
    in_threads(kThreads, [&](int thread) {
      if (engine.self() > 0) {
        for (int count = 0; count < kEach; ++count) {
          const int number = ((engine.self() - 1) * kThreads + thread) * kEach + count;
          engine.send({kContext, count % 5, 0}, datatype::host_bytes(&number, sizeof number));
        }
        return;
      }
      std::vector<int> numbers(std::size_t{2} * kEach);
      std::vector<message::Request*> requests;
      requests.reserve(numbers.size());
      for (int& number : numbers) {
        requests.push_back(
            engine.start_receive({kContext, kAnyTag, kAnyPeer}, datatype::host_bytes(&number, sizeof number)));
      }
      for (message::Request* request : requests) engine.wait(*request);
      for (const int number : numbers) ++arrivals[number];
    });
  });
  for (const auto& count : arrivals) ASSERT_EQ(count, 1);
}

TEST(Threads, CancellingWakesEveryThreadThatSleepsOnAReceive) {
  const Override awake("BATON_SPIN_MICROSECONDS", "0");
  World world(2);
  Bytes data = blank(kLarge);
  std::array<message::Request*, 3> requests{};
  for (int tag = 0; tag < 3; ++tag)
    requests[tag] = world[0].start_receive({kContext, tag, tag == 0 ? kAnyPeer : 1}, buffer_of(data));
  const std::uint64_t sleeps = counter("sleeps");
  in_threads(4, [&](int thread) {
    if (thread < 3) {
      world[0].wait(*requests[thread]);
      EXPECT_TRUE(requests[thread]->outcome.cancelled);
      return;
    }
    while (counter("sleeps") == sleeps) std::this_thread::yield();
    for (message::Request* request : requests) world[0].cancel(*request);
  });
}

TEST(Threads, TheHelperMovesALargeMessageWhileBothRanksCompute) {
  const Override helper("BATON_HELPER_THREAD", "on");
  World world(2);
  const Bytes out = pattern(kLarge, 1);
  Bytes in = blank(kLarge);
  const message::Request* receive = world[1].start_receive({kContext, 0, 0}, buffer_of(in));
  const message::Request* send = world[0].start_send({kContext, 0, 1}, buffer_of(out));
  while (!receive->done() || !send->done()) std::this_thread::yield();
  EXPECT_TRUE(starts_with(in, out));
}

TEST(Threads, ASenderThatSleepsOnAFullChannelIsWoken) {
  const Override awake("BATON_SPIN_MICROSECONDS", "0");
  World world(2);
  const std::uint64_t sleeps = counter("sleeps");
  world.run([&](Engine& engine) {
    Bytes data = pattern(3000, 1);
    while (engine.self() == 1 && counter("sleeps") == sleeps) std::this_thread::yield();
    for (int count = 0; count < 2000; ++count) {
      if (engine.self() == 0) {
        engine.send({kContext, count, 1}, buffer_of(data));
      } else {
        ASSERT_EQ(engine.receive({kContext, kAnyTag, 0}, buffer_of(data)).tag, count);
      }
    }
  });
}

}  // namespace
}  // namespace baton::testing

// Channels, as a program uses them. Processes that are to be killed are forked, and are ranks of no job.
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <baton/channel.hpp>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>
#include <thread>

#include "cpp/throws.hpp"

namespace baton::test {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using Numbers = std::vector<std::uint64_t>;

constexpr Timeout kPatience = 30s;

class Channels : public testing::Test {
 protected:
  static inline int made = 0;
  const std::string name = "test-" + std::to_string(getpid()) + "-" + std::to_string(made++);
};

// Fills a frame with a run of numbers that starts at its tag.
void produce(const Channel& channel, std::uint64_t tag, std::optional<std::size_t> bytes = {}) {
  Frame frame = channel.acquire(kPatience).value();
  frame.resize(bytes.value_or(frame.capacity()));
  frame.set_tag(tag);
  std::iota(frame.items<std::uint64_t>().begin(), frame.items<std::uint64_t>().end(), tag);
  frame.pass();
}

bool is_whole(const Frame& frame) {
  std::uint64_t expected = frame.tag();
  return std::ranges::all_of(frame.items<std::uint64_t>(), [&](std::uint64_t item) { return item == expected++; });
}

// Passes on what comes to the stage, and gives the tags.
Numbers relay(const Stage& stage, Timeout timeout = 0s) {
  Numbers tags;
  while (std::optional<Frame> frame = stage.take(timeout)) {
    EXPECT_TRUE(is_whole(*frame));
    tags.push_back(frame->tag());
    frame->pass();
  }
  return tags;
}

Numbers up_to(std::size_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

bool soon(const std::function<bool()>& holds) {
  for (const auto limit = std::chrono::steady_clock::now() + kPatience; !holds(); std::this_thread::sleep_for(1ms)) {
    if (std::chrono::steady_clock::now() > limit) return false;
  }
  return true;
}

TEST_F(Channels, AFrameIsTheSameMemoryAtEveryStage) {
  const Channel channel(name, {.frame_bytes = 5000, .frames = 2, .stages = {"a", "b"}});
  const Channel other(name);
  Frame frame = channel.acquire().value();
  EXPECT_EQ(std::pair(frame.size(), reinterpret_cast<std::uintptr_t>(frame.data()) % 4096), std::pair(5000UL, 0UL));
  std::byte* const written = frame.data();
  frame.resize(3);
  frame.set_tag(77);
  frame.pass();
  EXPECT_FALSE(other.stage("b").take(1ms));

  frame = other.stage("a").take().value();
  EXPECT_EQ(std::tuple(frame.size(), frame.tag(), frame.number()), std::tuple(3, 77, 0));
  *written = std::byte{42};
  EXPECT_EQ(*frame.data(), std::byte{42});
  frame.resize(5000);
  frame.pass();
  EXPECT_EQ(channel.stage("b").take()->size(), 5000U);
  EXPECT_EQ(std::pair(channel.tally().waiting, channel.sent()), std::pair(2UL, 1UL));
}

TEST_F(Channels, AFrameKeepsTheRouteThatItLeftWith) {
  const Channel channel(name, {.frame_bytes = 8, .stages = {"a", "b"}});
  const Stage a = channel.stage("a");
  const Stage b = channel.stage("b");
  produce(channel, 0);
  channel.set_route({"b", "a", "b"});
  produce(channel, 1);
  channel.set_route({});
  produce(channel, 2);
  EXPECT_EQ(relay(a), Numbers({0}));
  EXPECT_EQ(relay(b), Numbers({0, 1}));
  EXPECT_EQ(relay(a), Numbers({1}));
  EXPECT_EQ(relay(b), Numbers({1}));
  channel.set_route(std::vector<std::string>(15, "a"));
  produce(channel, 3);
  channel.finish();
  EXPECT_EQ(relay(a, kForever), Numbers(15, 3));
  EXPECT_EQ(channel.tally().waiting, 8U);
}

TEST_F(Channels, AFullChannelBlocks) {
  const Channel channel(name, {.frame_bytes = 8, .frames = 2, .stages = {"a"}});
  for (const int tag : {0, 1}) produce(channel, tag);
  EXPECT_FALSE(channel.acquire(2ms));
  std::jthread producer([&] { produce(channel, 2); });
  EXPECT_EQ(channel.stage("a").take()->tag(), 0U);
  producer.join();
  EXPECT_EQ(relay(channel.stage("a")), Numbers({1, 2}));
}

TEST_F(Channels, OrDropsTheOldestOfTheLongestQueue) {
  const Channel channel(name,
                        {.frame_bytes = 8, .frames = 4, .stages = {"a", "b"}, .when_full = WhenFull::kDropOldest});
  const Stage a = channel.stage("a");
  for (const int tag : {0, 1}) produce(channel, tag);
  a.take()->pass();
  const Frame held = a.take().value();
  for (int tag = 2; tag < 10; ++tag) produce(channel, tag);
  EXPECT_TRUE(is_whole(held));
  EXPECT_EQ(std::tuple(a.tally().waiting, a.tally().held, a.tally().dropped), std::tuple(2, 1, 6));
  EXPECT_EQ(relay(a), Numbers({8, 9}));
  EXPECT_EQ(relay(channel.stage("b")), Numbers({0, 8, 9}));
}

TEST_F(Channels, AStageEndsWhenNothingCanReachIt) {
  const Channel channel(name, {.frame_bytes = 8, .stages = {"a", "b"}});
  const Stage a = channel.stage("a");
  const Stage b = channel.stage("b");
  Frame frame = channel.acquire().value();
  EXPECT_FALSE(channel.is_finished());
  channel.finish();
  EXPECT_FALSE(channel.acquire());
  EXPECT_FALSE(a.has_ended());
  frame.pass();
  EXPECT_FALSE(a.has_ended());
  frame = a.take().value();
  EXPECT_FALSE(a.take());
  EXPECT_FALSE(b.has_ended());
  std::jthread sleeper([&] { EXPECT_FALSE(b.take()); });
  std::this_thread::sleep_for(2ms);
  const Frame discarded = std::move(frame);
}

TEST_F(Channels, FramesKeepTheirOrderThroughStagesThatSleepOrPoll) {
  constexpr std::size_t kCount = 20000;
  const Channel channel(name, {.frame_bytes = 64, .frames = 200, .stages = {"a", "b"}});
  const Channel sleepy(name);
  sleepy.set_polling(0s);
  const std::jthread first([&] { EXPECT_TRUE(relay(channel.stage("a"), kForever) == up_to(kCount)); });
  const std::jthread second([&] { EXPECT_TRUE(relay(sleepy.stage("b"), kForever) == up_to(kCount)); });
  for (std::size_t tag = 0; tag < kCount; ++tag) produce(channel, tag);
  channel.finish();
}

// Two producers and two consumers a stage race with drops, changes of route, and the finish.
TEST_F(Channels, EveryFrameArrivesOnceOrIsCountedAsDropped) {
  for (int round = 0; round < 20; ++round) {
    const WhenFull when_full = round % 2 == 0 ? WhenFull::kBlock : WhenFull::kDropOldest;
    const Channel channel(name, {.frame_bytes = 256, .frames = 5, .stages = {"a", "b"}, .when_full = when_full});
    std::array<Numbers, 4> seen;
    std::atomic<std::uint64_t> tags = 0;
    {
      std::vector<std::jthread> threads;
      threads.reserve(6);
      for (int i = 0; i < 4; ++i) {
        threads.emplace_back([&, i] { seen[i] = relay(channel.stage(i < 2 ? "a" : "b"), kForever); });
      }
      for (int i = 0; i < 2; ++i) {
        threads.emplace_back([&] {
          while (std::optional<Frame> frame = channel.acquire()) {
            frame->set_tag(tags++);
            std::iota(frame->items<std::uint64_t>().begin(), frame->items<std::uint64_t>().end(), frame->tag());
            if (frame->tag() % 7 == 0) channel.set_route({"b"});
            if (frame->tag() % 7 == 3) channel.set_route({"a", "b"});
            if (frame->tag() == 1000) channel.finish();
            frame->pass();
          }
        });
      }
    }
    Numbers arrived = seen[2];
    arrived.insert(arrived.end(), seen[3].begin(), seen[3].end());
    std::ranges::sort(arrived);
    EXPECT_EQ(std::ranges::adjacent_find(arrived), arrived.end());
    const std::uint64_t dropped = channel.stage("a").tally().dropped + channel.stage("b").tally().dropped;
    EXPECT_EQ(std::tuple(arrived.size() + dropped, channel.sent(), channel.tally().waiting),
              std::tuple(tags.load(), tags.load(), 5));
    EXPECT_TRUE(dropped == 0 || when_full == WhenFull::kDropOldest);
  }
}

TEST_F(Channels, TheNameLastsWhileAnyoneIsAttached) {
  const auto count_files = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  };
  const auto descriptors = count_files("/proc/self/fd");
  std::optional<Frame> frame;
  {
    const Channel maker(name, {.frame_bytes = 8, .stages = {"a"}});
    produce(maker, 5);
    frame = Channel(name).acquire();
  }
  EXPECT_EQ(relay(Channel(name, 0s).stage("a")), Numbers({5}));
  frame.reset();
  EXPECT_TRUE(throws(MPI_ERR_ARG, "has no channel '" + name + "'", [&] { Channel(name, 5ms); }));
  EXPECT_EQ(count_files("/proc/self/fd"), descriptors);
}

TEST_F(Channels, ThoseWhoMakeItAtOnceGetTheSame) {
  std::array<std::optional<Channel>, 6> channels;
  {
    std::vector<std::jthread> threads;
    threads.emplace_back([&] { channels[0].emplace(name, kPatience); });
    for (std::optional<Channel>& channel : std::span(channels).subspan(1)) {
      threads.emplace_back([&] { produce(channel.emplace(name, Channel::Options{8, 8, {"a"}}), 1); });
    }
  }
  EXPECT_EQ(channels[0]->sent(), 5U);
}

TEST_F(Channels, MistakesAreNamed) {
  const auto refuses = [&](int error_class, std::string_view text, const Channel::Options& options) {
    return throws(error_class, text, [&] { Channel(name, options); });
  };
  EXPECT_TRUE(refuses(MPI_ERR_ARG, "frame_bytes is 0", {0, 8, {"a"}}));
  EXPECT_TRUE(refuses(MPI_ERR_ARG, "frames is -1", {8, -1, {"a"}}));
  EXPECT_TRUE(refuses(MPI_ERR_ARG, "there are 0 stages", {8, 8, {}}));
  EXPECT_TRUE(refuses(MPI_ERR_ARG, "two stages are named 'a'", {8, 8, {"a", "b", "a"}}));
  EXPECT_TRUE(refuses(MPI_ERR_ARG, "1 to 31 characters", {8, 8, {std::string(32, 'x')}}));
  EXPECT_TRUE(refuses(MPI_ERR_NO_MEM, "but the machine has", {1UL << 48, 4096, {"a"}}));
  EXPECT_TRUE(throws(MPI_ERR_ARG, "1 to 80 characters", [] { Channel(""); }));

  const Channel channel(name, {8, 8, {"a", "b"}});
  EXPECT_TRUE(
      refuses(MPI_ERR_NOT_SAME, "exists, with 8 frames of 8 bytes, blocking when full, stages a, b", {9, 8, {"a"}}));
  EXPECT_TRUE(throws(MPI_ERR_ARG, "no stage 'c'; the channel has a, b", [&] { channel.set_route({"a", "c"}); }));
  EXPECT_TRUE(throws(MPI_ERR_ARG, "has 16 stops", [&] { channel.set_route(std::vector<std::string>(16, "a")); }));
  Frame frame = channel.acquire().value();
  EXPECT_TRUE(throws(MPI_ERR_COUNT, "the frame holds 8", [&] { frame.resize(9); }));
  frame.pass();
  EXPECT_TRUE(throws(MPI_ERR_ARG, "has been passed on", [&] { frame.pass(); }));
}

TEST_F(Channels, HugePagesServeOrSayWhatToChange) {
  try {
    const Channel channel(name, {.frame_bytes = 1 << 20, .frames = 3, .stages = {"a"}, .huge_pages = true});
    produce(channel, 9);
    EXPECT_EQ(relay(Channel(name).stage("a")), Numbers({9}));
    std::ostringstream maps;
    maps << std::ifstream("/proc/self/smaps").rdbuf();
    EXPECT_NE(maps.str().find(" ht "), std::string::npos);
  } catch (const Error& error) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "huge pages", error.what());
    int free_pages = 0;
    std::ifstream("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages") >> free_pages;
    EXPECT_LT(free_pages, 2);
  }
}

// A process that is killed when this goes, if it has not ended.
class Child {
 public:
  explicit Child(const std::function<bool()>& body) : pid_(fork()) {
    if (pid_ != 0) return;
    try {
      _exit(body() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ <= 0) return;
    kill(pid_, SIGKILL);
    const int status = wait();
    EXPECT_TRUE(WIFSIGNALED(status)) << "it ended by itself, with " << WEXITSTATUS(status);
  }

  [[nodiscard]] pid_t pid() const { return pid_; }
  int wait() {
    int status = -1;
    waitpid(std::exchange(pid_, 0), &status, 0);
    return status;
  }

 private:
  pid_t pid_;
};

using Processes = Channels;

TEST_F(Processes, ADeadConsumersFramesComeBackButNotAStoppedOnes) {
  const Channel channel(name, {.frame_bytes = 8, .frames = 2, .stages = {"a"}});
  const Stage stage = channel.stage("a");
  for (const int tag : {0, 1}) produce(channel, tag);
  {
    const Child consumer([&] {
      const Stage own = Channel(name).stage("a");
      const std::array frames{own.take(), own.take()};
      return raise(SIGSTOP) == 0;
    });
    ASSERT_TRUE(soon([&] { return stage.tally().held == 2; }));
    EXPECT_FALSE(channel.acquire(250ms));
  }
  const std::array frames{channel.acquire(kPatience), channel.acquire(kPatience)};
  EXPECT_TRUE(frames[0] && frames[1]);
  EXPECT_EQ(stage.tally().lost, 2U);
}

TEST_F(Processes, TheChannelOutlivesItsMakerAndNothingOutlivesTheLast) {
  {
    std::optional<Child> maker(std::in_place, [&] {
      const Channel channel(name, {8, 8, {"a"}});
      produce(channel, 3);
      return pause() == 0;
    });
    const Channel channel(name, kPatience);
    ASSERT_TRUE(soon([&] { return channel.stage("a").tally().waiting == 1; }));
    maker.reset();
    Child successor([&] { return relay(Channel(name, {8, 8, {"a"}}).stage("a")) == Numbers({3}); });
    EXPECT_EQ(successor.wait(), 0);
  }
  EXPECT_TRUE(throws(MPI_ERR_ARG, "has no channel", [&] { Channel(name, 0s); }));
  for (const auto& file : std::filesystem::directory_iterator("/dev/shm")) {
    EXPECT_EQ(file.path().string().find("baton-channel"), std::string::npos);
  }
}

TEST_F(Processes, AForkedChildInheritsNothing) {
  std::optional<Channel> channel(std::in_place, name, Channel::Options{8, 1, {"a"}});
  std::optional<Frame> frame = channel->acquire();
  Child child([&] {
    const bool refused = throws(MPI_ERR_UNSUPPORTED_OPERATION, "must attach", [&] { frame->pass(); });
    frame.reset();
    channel.reset();
    return refused;
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(channel->tally().held, 1U);

  const Child idler([] { return pause() == 0; });
  frame.reset();
  channel.reset();
  EXPECT_TRUE(soon([&] { return throws(MPI_ERR_ARG, "has no channel", [&] { Channel(name, 0s); }); }));
}

// The processes of two stages are killed while they attach, poll, sleep, or have frames in their hands.
TEST_F(Processes, KillsAtRandomMomentsLoseOnlyTheFramesThatWereHeld) {
  const Channel channel(name, {.frame_bytes = 512, .frames = 6, .stages = {"a", "b", "end"}});
  const auto work_at = [&](const char* stage) {
    return [&, stage] {
      const Stage own = Channel(name).stage(stage);
      while (std::optional<Frame> frame = own.take()) {
        if (!is_whole(*frame)) return false;
        frame->set_tag(frame->tag() + 1);
        if (frame->number() % 8 == 0) std::this_thread::sleep_for(50us);
        for (std::uint64_t& item : frame->items<std::uint64_t>()) ++item;
        frame->pass();
      }
      return true;
    };
  };
  const Stage end = channel.stage("end");
  std::uint64_t arrived = 0;
  const auto collect = [&](Timeout timeout) {
    while (const std::optional<Frame> frame = end.take(timeout)) {
      EXPECT_TRUE(is_whole(*frame) && frame->tag() == frame->number() + 2);
      ++arrived;
    }
  };
  const auto lost = [&] { return channel.stage("a").tally().lost + channel.stage("b").tally().lost; };

  std::mt19937 random(1);
  std::array<std::optional<Child>, 2> workers;
  workers[1].emplace(work_at("b"));
  constexpr std::size_t kKills = 100;
  for (std::size_t kills = 0; kills < kKills; ++kills) {
    workers[kills % 2].emplace(work_at(kills % 2 == 0 ? "a" : "b"));
    const std::uint64_t enough = arrived + random() % 4 * 10;
    const auto limit = std::chrono::steady_clock::now() + random() % 1000 * 1us;
    while (std::chrono::steady_clock::now() < limit || arrived < enough) {
      if (channel.tally().waiting != 0) produce(channel, channel.sent());
      collect(channel.tally().waiting != 0 ? 0us : 20us);
    }
  }
  channel.finish();
  collect(kPatience);
  for (std::optional<Child>& worker : workers) EXPECT_EQ(worker->wait(), 0);
  EXPECT_EQ(std::pair(arrived + lost(), channel.tally().waiting), std::pair(channel.sent(), 6UL));
  EXPECT_LE(lost(), kKills);
}

// This one never waits, so it is killed inside the protocol.
TEST_F(Processes, AKillAtAnyInstructionLeavesEveryFrameUsable) {
  const Channel channel(name,
                        {.frame_bytes = 8, .frames = 3, .stages = {"a", "b"}, .when_full = WhenFull::kDropOldest});
  const std::array stages{channel.stage("a"), channel.stage("b")};
  std::mt19937 random(2);
  for (int kills = 0; kills < 100; ++kills) {
    const std::uint64_t before = channel.sent();
    {
      const Child juggler([&] {
        const Channel own(name);
        for (const std::array stops{own.stage("a"), own.stage("b")};;) {
          for (const int tag : {1, 2}) produce(own, tag);
          for (const Stage& stop : stops) stop.take(0s).value().pass();
        }
        return true;
      });
      ASSERT_TRUE(soon([&] { return channel.sent() > before; }));
      std::this_thread::sleep_for(random() % 200 * 1us);
    }
    const Channel newcomer(name);  // it takes the empty seat, and clears it
    for (const Stage& stage : stages) relay(stage);
    ASSERT_TRUE(soon([&] { return channel.tally().waiting == 3; }));
  }
  EXPECT_GT(channel.tally().lost + stages[0].tally().lost + stages[1].tally().lost, 0U);
}

TEST_F(Processes, OtherUsersAreNeitherServedNorTrusted) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  constexpr uid_t kNobodysId = 65534;
  sockaddr_un address{AF_UNIX, {}};
  const std::size_t length = ("baton-channel-0-" + name).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const auto* const where = reinterpret_cast<const sockaddr*>(&address);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  {
    const Channel channel(name, {8, 8, {"a"}});
    Child stranger([&] {
      const int line = socket(AF_UNIX, SOCK_SEQPACKET, 0);
      char answer = 0;
      return setuid(kNobodysId) == 0 && throws(MPI_ERR_ARG, "has no channel", [&] { Channel(name, 0s); }) &&
             connect(line, where, size) == 0 && recv(line, &answer, 1, 0) == 0;
    });
    EXPECT_EQ(stranger.wait(), 0);
  }
  const Child squatter([&] {
    const int line = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    return setuid(kNobodysId) == 0 && bind(line, where, size) == 0 && listen(line, 1) == 0 && pause() == 0;
  });
  EXPECT_TRUE(throws(MPI_ERR_OTHER, "user 65534 has taken the name", [&] { Channel(name, kPatience); }));
}

// Rank 0 has one channel, and rank 1 another.
class Bridges : public Channels {
 protected:
  Session session;
  Communicator world = session.world();
};

TEST_F(Bridges, CarryFramesOfEverySizeInOrder) {
  const std::vector<std::size_t> sizes{0, 8, 4096, 100000, 3 << 20, 16, 3 << 20, 0};
  const Channel channel(name, {.frame_bytes = 3 << 20, .frames = 2, .stages = {"first", "second"}});
  if (world.rank() == 0) {
    const std::jthread producer([&] {
      for (std::size_t tag = 0; tag < sizes.size(); ++tag) produce(channel, tag, sizes[tag]);
      channel.finish();
    });
    const std::jthread local([&] { EXPECT_EQ(relay(channel.stage("second"), kForever), up_to(sizes.size())); });
    EXPECT_EQ(channel.stage("first").send_to(world, 1, 5), sizes.size());
    return;
  }
  const std::jthread consumer([&] {
    for (std::size_t tag = 0; tag < sizes.size(); ++tag) {
      const Frame frame = channel.stage("first").take().value();
      EXPECT_EQ(std::tuple(frame.tag(), frame.size(), is_whole(frame)), std::tuple(tag, sizes[tag], true));
    }
  });
  EXPECT_EQ(channel.receive_from(world, 0, 5), sizes.size());
}

TEST_F(Bridges, LetTheSenderGoOnWhenTheReceivingChannelIsFinished) {
  const Channel channel(name, {.frame_bytes = 1 << 20, .frames = 2, .stages = {"a"}});
  if (world.rank() == 0) {
    for (const int tag : {0, 1}) produce(channel, tag, tag << 20);
  }
  channel.finish();
  EXPECT_EQ(world.rank() == 0 ? channel.stage("a").send_to(world, 1) : channel.receive_from(world, 0),
            world.rank() == 0 ? 2U : 0U);
}

TEST_F(Bridges, TellBothEndsOfAFrameThatDoesNotFit) {
  const Channel channel(name, {.frame_bytes = world.rank() == 0 ? 16U : 8U, .frames = 1, .stages = {"a"}});
  if (world.rank() == 0) produce(channel, 0);
  EXPECT_TRUE(throws(MPI_ERR_TRUNCATE, "a frame has 16 bytes, but those of the receiving channel hold 8", [&] {
    world.rank() == 0 ? channel.stage("a").send_to(world, 1) : channel.receive_from(world, 0);
  }));
  EXPECT_EQ(channel.tally().waiting, 1U);
  EXPECT_TRUE(throws(MPI_ERR_RANK, "source is 2", [&] { channel.receive_from(world, 2); }));
}

}  // namespace
}  // namespace baton::test

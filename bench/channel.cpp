// Channels, against send and receive: baton run -n 2 build/bench/channel
// With --fake-nodes 2 and the argument "bridge", frames that go from one node's channel to another's.
#include <algorithm>
#include <baton/channel.hpp>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <string>
#include <thread>
#include <vector>

#include "placement.hpp"

namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

constexpr std::size_t kLarge = 8 << 20;

class Bench {
 public:
  explicit Bench(const baton::Communicator& world) : world_(world), first_(world.rank() == 0) {}

  // A frame goes to the other rank and comes back: two hand-overs.
  void hand_over() {
    say("%-44s%12s%14s%8s\n", "microseconds a frame", "channel", "send+receive", "ratio");
    for (const std::size_t bytes : {std::size_t{8}, std::size_t{4096}, std::size_t{256 << 10}, kLarge, 8 * kLarge}) {
      const baton::Channel channel = open({.frame_bytes = bytes, .frames = 4, .stages = {"there", "back"}});
      channel.set_polling(baton::kForever);
      const baton::Stage stage = channel.stage(first_ ? "back" : "there");
      const double lent = time_of(2000, [&] {
        if (first_) channel.acquire().value().pass();
        stage.take().value().pass();
      });
      std::vector<std::byte> buffer(bytes);
      const double sent = time_of(static_cast<int>(std::clamp<std::size_t>(kLarge / bytes, 1, 1000)), [&] {
        if (first_) world_.send(buffer, 1);
        world_.receive(buffer, first_ ? 1 : 0);
        if (!first_) world_.send(buffer, 0);
      });
      compare("hand-over of " + std::to_string(bytes) + " bytes", lent / 2, sent / 2);
    }
  }

  // Frames go one way. With `touch`, the producer writes every byte and the consumer reads every byte.
  void stream(bool touch) {
    const baton::Channel channel = open({.frame_bytes = kLarge, .frames = 2, .stages = {"there"}});
    channel.set_polling(baton::kForever);
    const baton::Stage stage = channel.stage("there");
    const auto work = [&](std::byte* data) {
      const std::size_t bytes = touch ? kLarge : 8;
      if (first_) std::memset(data, 1, bytes);
      if (!first_ && std::memchr(data, 0, bytes) != nullptr) MPI_Abort(MPI_COMM_WORLD, 1);
    };
    const double lent = time_of(touch ? 20 : 2000, [&] {
      baton::Frame frame = (first_ ? channel.acquire() : stage.take()).value();
      work(frame.data());
      frame.pass();
    });
    std::vector<std::byte> buffer(kLarge);
    const double sent = time_of(10, [&] {
      if (!first_) world_.receive(buffer, 0);
      work(buffer.data());
      if (first_) world_.send(buffer, 1);
    });
    compare(touch ? "stream of 8 MiB, all written and read" : "stream of 8 MiB, 8 bytes written and read", lent, sent);
  }

  // The processor time is that of the consumer's whole process.
  void wait_at_100_frames_a_second() {
    const baton::Channel channel = open({.frame_bytes = kLarge, .frames = 4, .stages = {"there"}});
    const auto start = std::chrono::steady_clock::now();
    const double used = processor_seconds();
    std::vector<double> delays;
    if (first_) {
      for (int i = 1; i <= 300; ++i) {
        std::this_thread::sleep_until(start + i * 10ms);
        baton::Frame frame = channel.acquire().value();
        frame.set_tag(nanoseconds());
        frame.pass();
      }
      return channel.finish();
    }
    const baton::Stage stage = channel.stage("there");
    while (const auto frame = stage.take()) delays.push_back(static_cast<double>(nanoseconds() - frame->tag()) / 1e3);
    const std::chrono::duration<double> passed = std::chrono::steady_clock::now() - start;
    std::printf("at 100 frames a second, a waiting consumer uses %.2f%% of a core, and wakes in %.0f us\n",
                100 * (processor_seconds() - used) / passed.count(), median(delays));
  }

  void bridge() {
    constexpr int kFrames = 300;
    std::vector<std::byte> buffer(kLarge);
    const double sent = time_of(10, [&] { first_ ? world_.send(buffer, 1) : void(world_.receive(buffer, 0)); });
    const baton::Channel channel(name() + std::to_string(world_.rank()),
                                 {.frame_bytes = kLarge, .frames = 2, .stages = {"out"}});
    if (!first_) channel.set_route({});
    const std::jthread producer([&] {
      for (int i = 0; first_ && i < kFrames; ++i) channel.acquire().value().pass();
      if (first_) channel.finish();
    });
    const double start = MPI_Wtime();
    first_ ? channel.stage("out").send_to(world_, 1) : channel.receive_from(world_, 0);
    const double bridged = (MPI_Wtime() - start) * 1e6 / kFrames;
    compare("microseconds for 8 MiB: bridge, messages", bridged, sent);
  }

 private:
  static std::uint64_t nanoseconds() { return std::chrono::steady_clock::now().time_since_epoch() / 1ns; }
  static double processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }
  static double median(std::vector<double> values) {
    std::ranges::sort(values);
    return values[values.size() / 2];
  }

  std::string name() {
    int process = getpid();
    world_.broadcast(process, 0);
    return "bench-" + std::to_string(process) + "-" + std::to_string(made_++);
  }
  baton::Channel open(const baton::Channel::Options& options) {
    baton::Channel channel(name(), options);
    world_.barrier();
    return channel;
  }

  // The median of several rounds, in microseconds.
  double time_of(int repeats, auto step) {
    std::vector<double> rounds(11);
    for (double& round : rounds) {
      world_.barrier();
      const double start = MPI_Wtime();
      for (int repeat = 0; repeat < repeats; ++repeat) step();
      round = world_.combine((MPI_Wtime() - start) * 1e6 / repeats, baton::Max());
    }
    return median(rounds);
  }

  void say(const char* format, auto... values) const {
    if (first_) std::printf(format, values...);
    std::fflush(stdout);
  }
  void compare(const std::string& what, double lent, double sent) {
    say("%-44s%12.3f%14.3f%8.1f  %s\n", what.c_str(), lent, sent, sent / lent, placement_.measure().c_str());
  }

  const baton::Communicator& world_;
  bool first_;
  int made_ = 0;
  Placement placement_;
};

}  // namespace

int main(int count, char** arguments) {
  MPI_Init(nullptr, nullptr);
  try {
    const baton::Communicator world(MPI_COMM_WORLD);
    if (world.size() != 2) throw std::runtime_error("this needs two ranks");
    Bench bench(world);
    if (count > 1 && arguments[1] == std::string("bridge")) {
      bench.bridge();
    } else {
      bench.hand_over();
      bench.stream(false);
      bench.stream(true);
      bench.wait_at_100_frames_a_second();
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}

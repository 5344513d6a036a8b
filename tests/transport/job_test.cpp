// The suites that run as the ranks of a job, over whichever transport lies between them. A process joins its job once,
// so a run takes one of them: --gtest_filter='Transport.*' or 'Closing.*' on two ranks, or 'Ordering.*' on any number.
#include <gtest/gtest.h>

#include <random>

#include "message/traffic.hpp"
#include "transport/endpoint_owner.hpp"

namespace baton::testing {
namespace {

using transport::Channel;
using transport::Header;
using transport::Packet;
namespace ofi = transport::ofi;

bootstrap::Job join() {
  os::load_settings();
  return bootstrap::join(message::fake_nodes_wanted());
}

// One rank's end of a channel to the other.
struct End {
  End() : job(join()), doorbell(std::random_device()()) {
    invariant(job.size == 2, "the transport suite runs on two ranks");
    if (job.apart) {
      endpoint.emplace(job, idle_owner());
      endpoint->start();
      channel.emplace(endpoint->link(1 - job.rank));
    } else {
      port.emplace(std::move(job.segment), 2, job.rank, doorbell);
      channel.emplace(*port, transport::shm::Seat{1 - job.rank});
    }
  }

  void leave() {
    const os::Nanoseconds since = os::now();
    until([&] { return !endpoint || endpoint->leave(os::now() - since); });
    bootstrap::leave(job);
  }

  template <class Done>
  void until(Done done) {
    for (const os::Nanoseconds deadline = os::now() + 300 * os::kSecond; !done(); std::this_thread::yield()) {
      invariant(os::now() < deadline, "the other rank does its part");
      if (endpoint) endpoint->poll();
    }
  }

  bootstrap::Job job;
  os::Doorbell doorbell;
  std::optional<transport::shm::Port> port;
  std::optional<ofi::Endpoint> endpoint;
  std::optional<Channel> channel;
};

struct Taken {
  Header header;
  Bytes payload;
};

class Transport : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { end = new End; }
  static void TearDownTestSuite() {
    end->leave();
    delete end;
  }

  std::optional<Taken> try_take() {
    return channel.with_reader([](auto& reader) -> std::optional<Taken> {
      const auto* next = reader.next();
      if (next == nullptr) return std::nullopt;
      const Packet packet = reader.open(*next);
      Taken taken{packet.header, {packet.payload.begin(), packet.payload.end()}};
      reader.consume(*next);
      return taken;
    });
  }
  Taken take() {
    std::optional<Taken> taken;
    end->until([&] { return (taken = try_take()).has_value(); });
    return *taken;
  }
  void put(Header header, std::span<const std::byte> payload = {}) {
    end->until([&] { return channel.try_send(header, payload); });
  }
  void meet() {
    put({});
    take();
  }

  static inline End* end = nullptr;
  Channel& channel = *end->channel;
  const int rank = end->job.rank;
};

// Bursts of every length, both ways at once, take packets through every kind of buffer and wrap the small counters.
TEST_F(Transport, PacketsArriveWholeAndInOrder) {
  const int packets = channel.remote() ? 8000 : 70'000;
  const auto make = [](std::mt19937_64& random) {
    const Header header{static_cast<std::uint8_t>(random()), static_cast<std::int32_t>(random()), random()};
    const std::size_t size = random() % (random() % 200 == 0 ? Channel::kLargestPayload + 1 : 40);
    return Taken{header, pattern(size, header.context)};
  };
  std::mt19937_64 own(rank);
  std::mt19937_64 theirs(1 - rank);
  std::mt19937 pace(rank);
  Taken next = make(own);
  int sent = 0;
  int received = 0;
  end->until([&] {
    for (auto count = pace() % (pace() % 8 == 0 ? 600 : 4); count > 0 && sent < packets; --count) {
      const bool urgent = pace() % 64 == 0;
      if (!(urgent ? channel.try_send(next.header, next.payload)
                   : channel.try_send(next.header, buffer_of(next.payload))))
        break;
      next = make(own);
      ++sent;
    }
    for (auto count = pace() % (pace() % 2 == 0 ? 600 : 4); count > 0 && received < packets; --count, ++received) {
      const std::optional<Taken> got = try_take();
      if (!got) break;
      const Taken expected = make(theirs);
      invariant(got->header.type == expected.header.type && got->header.tag == expected.header.tag &&
                    got->header.context == expected.header.context && got->payload == expected.payload,
                "each packet is the one that was sent");
    }
    return sent == packets && received == packets;
  });
  meet();
}

TEST_F(Transport, APeerThatDoesNotReadHoldsABoundedAmountAndThenGetsItAll) {
  const Bytes data = pattern(Channel::kLargestPayload, 3);
  if (rank == 0) {
    std::size_t count = 0;
    while (count < 1000 && channel.try_send({1}, buffer_of(data))) ++count;
    EXPECT_GT(count, 0U);
    EXPECT_LT(count, 100U);
    for (; count < 200; ++count) put({1}, data);
  } else {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    for (int count = 0; count < 200; ++count) ASSERT_TRUE(take().payload == data);
  }
  meet();
}

TEST_F(Transport, PartOfALayoutIsPackedOnTheWay) {
  const Bytes data = pattern(16'000, 4);
  const datatype::LayoutRef spaced = datatype::strided(*datatype::bytes(8), 1, 1000, 16);
  const datatype::Buffer buffer = datatype::items(data.data(), 1, *spaced);
  end->until([&] { return channel.try_stream({}, buffer, 13, 5000, memory::Stores::kCached); });
  Bytes expected(5000);
  datatype::pack(buffer, 13, expected);
  EXPECT_TRUE(take().payload == expected);
}

// On the network this takes several pieces.
TEST_F(Transport, APeersMemoryIsReadAndWritten) {
  constexpr std::size_t kSize = (5 << 20) + 5;
  meet();
  if (!channel.remote() && !channel.can_access_peer()) GTEST_SKIP() << "cross-memory attach is denied";
  for (const bool writing : {false, true}) {
    const bool is_source = writing == (rank == 0);
    Bytes data = is_source ? pattern(kSize + 1, 5) : blank(kSize + 1);
    ofi::Registration registration;
    ofi::RemoteBuffer place{reinterpret_cast<std::uint64_t>(data.data())};
    if (channel.remote()) {
      registration = {*end->endpoint, {data.data(), kSize}, is_source ? ofi::Access::kRead : ofi::Access::kWrite};
      ASSERT_TRUE(registration);
      place = registration.remote();
    }
    put({}, std::as_bytes(std::span(&place, 1)));
    place = message::read_body<ofi::RemoteBuffer>(take().payload);
    if (rank == 0 && channel.remote()) {
      using Direction = ofi::Link::Direction;
      channel.link().start_copy(writing ? Direction::kWrite : Direction::kRead, registration, place, kSize, 7);
      end->until([&] { return channel.link().finished_copy() == 7U; });
    } else if (rank == 0) {
      const transport::shm::CrossMemory& memory = channel.shared().cross_memory();
      const std::span bytes(data.data(), kSize);
      EXPECT_TRUE(writing ? memory.write(place.address, bytes) : memory.read(place.address, bytes));
    }
    meet();
    EXPECT_TRUE(starts_with(data, pattern(kSize, 5)));
    EXPECT_TRUE(is_source || data.back() == kUntouched);
  }
}

// As when a group has failed. Run it with MALLOC_PERTURB_ set, so that the provider's use of freed memory shows.
TEST(Closing, AnEndpointClosesWithFramesThatItNeverPolledFor) {
  End end;
  ofi::Link& link = end.channel->link();
  const auto say = [&] { link.try_send({}, {}, 0, 0, ofi::Haste::kCertain); };
  const auto hear = [&] {
    end.until([&] { return link.next() != nullptr; });
    link.consume(*link.next());
  };
  const auto pause = [] { std::this_thread::sleep_for(std::chrono::milliseconds(500)); };
  if (end.job.rank == 0) {
    say();
    hear();
    end.endpoint->stop();
    say();
    pause();
  } else {
    hear();
    say();
    hear();
    for (int frame = 0; frame < 3; ++frame) say();
    pause();
    pause();
  }
  end.channel.reset();
  end.endpoint.reset();
  bootstrap::leave(end.job);
}

class Ordering : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { engine = new message::Engine(join()); }
  static void TearDownTestSuite() {
    engine->drain();
    bootstrap::leave(engine->job());
    for (const char* name : {"network_bytes_read", "network_bytes_written", "offers_used"}) {
      std::printf("rank %d: %s %lu\n", engine->self(), name, counter(name));
    }
  }

  static inline message::Engine* engine = nullptr;
};

TEST_F(Ordering, RandomTrafficAgreesWithTheReferenceMatcher) {
  std::vector<message::Engine*> engines(engine->job().size);
  engines[engine->self()] = engine;
  for_each_seed(20, [&](std::uint64_t seed) { Traffic(seed, engines).run(250); });
  EXPECT_EQ(counter("network_dropped"), 0U);
}

TEST_F(Ordering, AnEarlyReceiveFillsWhileItsRankMakesNoCall) {
  const Bytes data = pattern(4 << 20, 6);
  const message::PeerId last = engine->job().size - 1;
  if (engine->self() == 0) {
    engine->receive({kContext, 1, last}, {});
    engine->send({kContext, 0, last}, buffer_of(data));
  } else if (engine->self() == last) {
    Bytes in = blank(data.size());
    message::Request* receive = engine->start_receive({kContext, 0, 0}, buffer_of(in));
    engine->send({kContext, 1, 0}, {});
    EXPECT_TRUE(soon([&] { return starts_with(in, data); }));
    engine->wait(*receive);
    engine->release(receive);
  }
}

}  // namespace
}  // namespace baton::testing

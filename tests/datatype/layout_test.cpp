#include "datatype/layout.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>
#include <random>

#include "datatype/array.hpp"
#include "datatype/buffer.hpp"
#include "datatype/flat.hpp"
#include "datatype/runs.hpp"
#include "datatype/type_map.hpp"
#include "os/error.hpp"

namespace baton::datatype {
namespace {

using Bytes = std::vector<std::byte>;
using Places = std::vector<std::ptrdiff_t>;

Bytes noise(std::size_t size, unsigned seed) {
  std::minstd_rand random(seed);
  Bytes result(size);
  for (std::byte& byte : result) byte = static_cast<std::byte>(random() >> 8);
  return result;
}

// An array of random items in memory that is no larger than its data needs, so that ASan sees any stray access.
struct Scene {
  Scene() : sample(random_sample(static_cast<int>(pick(0, 4)))), count(pick_count(sample.map)) {
    map.append(sample.map, count, 0);
    lowest = map.data_bounds().lower;
    memory = noise(map.data_bounds().upper - lowest, 1);
  }

  Buffer buffer() { return items(displaced(memory.data(), -lowest), count, *sample.layout); }
  std::byte& at(std::size_t offset) { return memory[map.places[offset] - lowest]; }
  [[nodiscard]] std::ptrdiff_t size() const { return std::ssize(map.places); }

  Sample sample;
  std::ptrdiff_t count;
  TypeMap map;
  std::ptrdiff_t lowest;
  Bytes memory;
};

// Where data overlaps itself, any of the bytes that were meant for a place may end up there.
bool holds_stream(Scene& scene, const Bytes& before, std::size_t offset, const Bytes& stream) {
  std::vector<bool> written(before.size());
  std::vector<bool> right(before.size());
  for (std::size_t i = 0; i < stream.size(); ++i) {
    const std::size_t place = scene.map.places[offset + i] - scene.lowest;
    written[place] = true;
    if (scene.memory[place] == stream[i]) right[place] = true;
  }
  for (std::size_t place = 0; place < before.size(); ++place) {
    if (written[place] ? !right[place] : scene.memory[place] != before[place]) return false;
  }
  return true;
}

// Displacements from the address that the buffer was made with, which must be null.
Places places_of(const Buffer& buffer, std::size_t offset = 0) {
  Places places;
  Runs runs(buffer, offset);
  while (const auto run = runs.next()) {
    const std::ptrdiff_t first = reinterpret_cast<std::ptrdiff_t>(buffer.base) + run->displacement;
    EXPECT_TRUE(places.empty() || places.back() + 1 != first) << "runs that touch must be joined";
    for (std::size_t i = 0; i < run->length; ++i) places.push_back(first + static_cast<std::ptrdiff_t>(i));
  }
  return places;
}

Places places_of(const Layout& layout) { return places_of(items(nullptr, 1, layout)); }

// RapidCheck tries 100 cases at a time.
template <class Property>
void check_often(Property property) {
  EXPECT_TRUE(rc::check([&] {
    for (int i = 0; i < 4; ++i) property();
  }));
}

TEST(Layout, HasTheSizeAndBoundsOfItsTypeMap) {
  check_often([] {
    const auto [layout, map] = random_sample(static_cast<int>(pick(0, 4)));
    RC_ASSERT(layout->size() == map.places.size());
    RC_ASSERT(layout->extent() == map.extent());
    RC_ASSERT(layout->bounds() == map.bounds.value_or(Bounds{}));
    RC_ASSERT(layout->data_bounds() == map.data_bounds());
  });
}

TEST(Layout, PacksAndUnpacksAnyStretch) {
  check_often([] {
    Scene scene;
    const bool whole = pick(0, 2) == 0;
    const std::ptrdiff_t offset = whole ? 0 : pick(0, scene.size());
    const std::ptrdiff_t size = whole ? scene.size() : pick(0, scene.size() - offset);
    Bytes expected(size);
    for (std::ptrdiff_t i = 0; i < size; ++i) expected[i] = scene.at(offset + i);
    for (const auto stores : {memory::Stores::kCached, memory::Stores::kStreaming}) {
      Bytes packed(size);
      pack(scene.buffer(), offset, packed, stores);
      RC_ASSERT(bool{packed == expected});
    }

    const Bytes before = scene.memory;
    const Bytes stream = noise(size, 2);
    unpack(stream, scene.buffer(), offset);
    RC_ASSERT(holds_stream(scene, before, offset, stream));
  });
}

TEST(Layout, CopiesBetweenAnyTwo) {
  check_often([] {
    Scene from;
    Scene to;
    from.memory = noise(from.memory.size(), 3);
    Bytes stream(std::min(from.size(), to.size()));
    for (std::size_t i = 0; i < stream.size(); ++i) stream[i] = from.at(i);
    const Bytes before = to.memory;
    copy(from.buffer(), to.buffer(), stream.size());
    RC_ASSERT(holds_stream(to, before, 0, stream));
  });
}

TEST(Layout, ListsRunsFromAnyOffsetAndSurvivesSerialising) {
  check_often([] {
    const Scene scene;
    const std::ptrdiff_t offset = pick(0, scene.size());
    const Places expected(scene.map.places.begin() + offset, scene.map.places.end());
    const Layout& layout = *scene.sample.layout;
    RC_ASSERT(bool{places_of(items(nullptr, scene.count, layout), offset) == expected});

    const LayoutRef twin = deserialise(serialise(layout));
    RC_ASSERT(bool{places_of(items(nullptr, scene.count, *twin), offset) == expected});
    RC_ASSERT(twin->bounds() == layout.bounds());
    RC_ASSERT(twin->data_bounds() == layout.data_bounds());
  });
}

TEST(Layout, DamagedSerialFormIsRefusedOrStaysWithinItsBounds) {
  check_often([] {
    Bytes serial = serialise(*random_sample(3).layout);
    const std::array<std::int64_t, 5> values = {pick(-3, 9), pick(-999, 999), INT64_MAX, INT64_MIN,
                                                1LL << pick(20, 62)};
    std::memcpy(&serial[8 * pick(0, std::ssize(serial) / 8 - 1)], &values[pick(0, 4)], 8);
    if (pick(0, 9) == 0) serial.resize(pick(0, std::ssize(serial)));
    LayoutRef layout;
    try {
      layout = deserialise(serial);
    } catch (const Error& error) {
      RC_ASSERT(error.cause() == Cause::kArgument);
      return;
    }
    if (layout->size() > 100'000) return;
    const TypeMap map{places_of(*layout), {}};
    RC_ASSERT(map.places.size() == layout->size());
    RC_ASSERT(map.data_bounds() == layout->data_bounds());
  });
}

TEST(Layout, SectionTakesTheIndexesOfEachAxis) {
  check_often([] {
    std::vector<Axis> axes(pick(1, 3));
    Places expected{0};
    std::ptrdiff_t extent = 1;
    for (Axis& axis : axes) {
      axis = {std::size_t(pick(1, 9)), std::size_t(pick(0, 4)), std::size_t(pick(0, 4)), 0};
      if (pick(0, 1) == 0) axis.period = axis.block * pick(1, 3);
      Places wider;
      for (std::size_t i = axis.first; i < axis.size; ++i) {
        if ((axis.period == 0 ? i - axis.first : (i - axis.first) % axis.period) >= axis.block) continue;
        for (const std::ptrdiff_t place : expected) wider.push_back(place + static_cast<std::ptrdiff_t>(i) * extent);
      }
      expected = wider;
      extent *= static_cast<std::ptrdiff_t>(axis.size);
    }
    const LayoutRef layout = section(*bytes(1), axes);
    RC_ASSERT(places_of(*layout) == expected);
    RC_ASSERT(layout->bounds() == (Bounds{0, extent}));
  });
}

TEST(Layout, CollapsesToContiguousWhereItCan) {
  std::array<std::byte, 64> memory{};
  const LayoutRef word = bytes(8);
  EXPECT_TRUE(items(memory.data(), 2, *strided(*word, 2, 2, 16)).contiguous());

  Blocks blocks;
  blocks.add(*bytes(4), 1, 8);
  blocks.add(*word, 2, 12);
  const LayoutRef padded = resized(*std::move(blocks).finish(), 0, 32);
  EXPECT_TRUE(items(memory.data(), 1, *padded).contiguous());
  EXPECT_EQ(items(memory.data(), 1, *padded).base, &memory[8]);
  EXPECT_FALSE(items(memory.data(), 2, *padded).contiguous());
  EXPECT_TRUE(items(memory.data(), 0, *strided(*word, 1, 2, 16)).contiguous());
}

TEST(Layout, RegularListsAndNestedLoopsBecomeOneLoop) {
  Blocks blocks;
  const LayoutRef word = bytes(8);
  for (int i = 0; i < 100; ++i) blocks.add(*word, 1, 24 * i);
  const FlatLayout flat = flatten(*strided(*std::move(blocks).finish(), 1, 7, 2400));
  ASSERT_EQ(flat.nodes.size(), 1U);
  EXPECT_EQ(flat.nodes[0].count, 700);
  EXPECT_EQ(flat.nodes[0].stride, 24);
  EXPECT_TRUE(flat.words.empty());
}

TEST(Layout, SeeksInHugeLayoutsThatStaySmall) {
  const LayoutRef huge = strided(*strided(*bytes(2), 1, 1 << 20, 4), 1, 1 << 30, (1 << 22) + 8);
  EXPECT_LT(serialise(*huge).size(), 256U);
  Runs runs(items(nullptr, 1, *huge), huge->size() - 1);
  EXPECT_EQ(runs.next(), (datatype::Run{huge->data_bounds().upper - 1, 1}));
  EXPECT_FALSE(runs.next());
}

TEST(Layout, RefusesSizesAndBoundsBeyond63Bits) {
  const LayoutRef large = bytes(1ULL << 62);
  EXPECT_THROW(contiguous(*large, 2), Error);
  EXPECT_THROW(strided(*large, 1, 2, 0), Error);
  EXPECT_THROW(strided(*bytes(1), 1, 3, INT64_MAX / 2 + 1), Error);
  EXPECT_THROW(resized(*large, INT64_MAX, 1), Error);
  EXPECT_THROW(items(nullptr, 4, *large), Error);
  Blocks apart;
  apart.add(*bytes(1), 1, INT64_MIN);
  apart.add(*bytes(1), 1, 1);
  EXPECT_THROW(static_cast<void>(std::move(apart).finish()), Error);
}

TEST(Layout, NestsDeeperThanTheStack) {
  constexpr int kDepth = 100'000;
  const LayoutRef byte = bytes(1);
  LayoutRef layout = byte;
  for (int level = 1; level < kDepth; ++level) {
    Blocks blocks;
    blocks.add(*layout, 1, 0);
    blocks.add(*byte, 1, 2 * level);
    layout = std::move(blocks).finish();
  }
  const Bytes memory = noise(2 * kDepth, 4);
  Bytes expected(kDepth);
  for (int i = 0; i < kDepth; ++i) expected[i] = memory[2 * i];
  Bytes packed(kDepth);
  pack(items(memory.data(), 1, *deserialise(serialise(*layout))), 0, packed);
  EXPECT_TRUE(packed == expected);
  EXPECT_EQ(places_of(*layout).size(), expected.size());
}

}  // namespace
}  // namespace baton::datatype

// Random layouts, each beside a reference that simply lists where every byte lies.
#pragma once

#include <rapidcheck.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include "datatype/layout.hpp"

namespace baton::datatype {

// From `least` to `most`, both included.
inline std::ptrdiff_t pick(std::ptrdiff_t least, std::ptrdiff_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

struct TypeMap {
  std::vector<std::ptrdiff_t> places;
  std::optional<Bounds> bounds;

  [[nodiscard]] std::ptrdiff_t extent() const { return bounds ? bounds->upper - bounds->lower : 0; }

  void append(const TypeMap& item, std::ptrdiff_t length, std::ptrdiff_t displacement) {
    for (std::ptrdiff_t i = 0; i < length; ++i) {
      const std::ptrdiff_t shift = displacement + i * item.extent();
      for (const std::ptrdiff_t place : item.places) places.push_back(place + shift);
      const Bounds own = item.bounds.value_or(Bounds{});
      widen(bounds, {own.lower + shift, own.upper + shift});
    }
  }

  [[nodiscard]] Bounds data_bounds() const {
    if (places.empty()) return {};
    const auto [lowest, highest] = std::minmax_element(places.begin(), places.end());
    return {*lowest, *highest + 1};
  }
};

struct Sample {
  LayoutRef layout;
  TypeMap map;
};

// A count of copies that keeps the sample small.
inline std::ptrdiff_t pick_count(const TypeMap& item) {
  const std::ptrdiff_t most = pick(0, 2) == 0 && item.places.size() < 100 ? 70 : item.places.size() < 2000 ? 4 : 1;
  return pick(0, 15) == 0 ? 0 : pick(1, most);
}

inline Sample random_sample(int depth);

inline Sample random_run() {
  const std::ptrdiff_t size = pick(0, 1) == 0 ? 1 << pick(0, 4) : pick(1, pick(0, 3) == 0 ? 300 : 40);
  Sample run{bytes(size), {{}, Bounds{0, size}}};
  for (std::ptrdiff_t place = 0; place < size; ++place) run.map.places.push_back(place);
  return run;
}

inline Sample random_strided(const Sample& item) {
  const std::ptrdiff_t length = pick(0, 1) == 0 ? 1 : pick(0, 3);
  const std::ptrdiff_t count = pick_count(item.map);
  const std::ptrdiff_t stride = pick(0, 1) == 0 ? pick(-4, 12) * item.map.extent() : pick(-200, 200);
  Sample result{strided(*item.layout, length, count, stride), {}};
  for (std::ptrdiff_t i = 0; i < count; ++i) result.map.append(item.map, length, i * stride);
  return result;
}

inline Sample random_blocks(Sample item, int depth) {
  const bool one_item = pick(0, 1) == 0;
  const bool one_length = pick(0, 1) == 0;
  const std::ptrdiff_t count = one_item ? pick_count(item.map) : pick(1, 5);
  Blocks blocks;
  TypeMap map;
  std::ptrdiff_t displacement = pick(-50, 50);
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    if (!one_item) item = random_sample(static_cast<int>(pick(0, depth)));
    const std::ptrdiff_t length = one_length ? 1 : pick(0, 3);
    blocks.add(*item.layout, length, displacement);
    map.append(item.map, length, displacement);
    displacement += length * item.map.extent() + (pick(0, 3) == 0 ? 0 : pick(-10, 40));
  }
  return {std::move(blocks).finish(), map};
}

inline Sample random_sample(int depth) {
  if (depth == 0) return random_run();
  const Sample item = random_sample(depth - 1);
  const std::ptrdiff_t choice = pick(0, 4);
  if (choice < 2) return random_strided(item);
  if (choice < 4) return random_blocks(item, depth - 1);
  const std::ptrdiff_t lower = pick(-20, 20);
  const std::ptrdiff_t extent = pick(0, 1) == 0 ? pick(-8, 16) : item.map.extent() + pick(0, 64);
  return {resized(*item.layout, lower, extent), {item.map.places, Bounds{lower, lower + extent}}};
}

}  // namespace baton::datatype

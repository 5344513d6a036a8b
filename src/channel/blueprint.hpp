#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace baton::channel {

inline constexpr int kMostFrames = 4096;
// Stages are numbered from 1. Stage 0 stands for the producers, and ends a route.
inline constexpr int kMostStages = 15;
inline constexpr int kSource = 0;

// The stages that a frame visits, four bits each from the lowest up.
using Route = std::uint64_t;

// What is fixed when a channel is made. It lies in shared memory.
struct Blueprint {
  // Throws for values that make no sense.
  Blueprint(std::size_t bytes, int count, std::span<const char* const> stage_names, bool drops, bool huge);

  // The first throws for a name that is not a stage's, the second also for too many.
  [[nodiscard]] int stage_named(std::string_view name) const;
  [[nodiscard]] Route route_through(std::span<const char* const> stage_names) const;
  // Every stage in order.
  [[nodiscard]] Route first_route() const;
  // Bytes from one frame to the next.
  [[nodiscard]] std::size_t stride() const;
  [[nodiscard]] std::string describe() const;

  friend bool operator==(const Blueprint&, const Blueprint&) = default;

  std::uint64_t frame_bytes;
  std::int32_t frames;
  std::int32_t stages;
  bool drops_oldest;
  bool huge_pages;
  std::array<std::array<char, 32>, kMostStages> names{};
};

}  // namespace baton::channel

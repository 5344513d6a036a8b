#pragma once

#include <cstddef>
#include <cstdint>

#include "os/error.hpp"

namespace baton::message {

// This process's number for a process that it can reach, itself included. In the first job attached, it is the rank.
using PeerId = std::int32_t;
// Keeps the traffic of communicators apart. Never reused.
using Context = std::uint64_t;

// Whoever owns a context also owns its twin.
constexpr Context twin_of(Context context) { return context | Context{1} << 35; }

// Contexts that have this bit take turns at the lanes; all others use the first. Lanes keep no order between them.
inline constexpr Context kSpreadOverLanes = Context{1} << 34;
inline constexpr int kLanes = 8;
constexpr int lane_of(Context context) {
  if ((context & kSpreadOverLanes) == 0) [[likely]] {
    return 0;
  }
  return static_cast<int>(context / 4 % kLanes);
}

inline constexpr PeerId kAnyPeer = -1;
inline constexpr std::int32_t kAnyTag = -1;

// What matching looks at. `peer` is the destination of a send and the source of a receive; tags are not negative.
struct Label {
  Context context = 0;
  std::int32_t tag = 0;
  PeerId peer = 0;

  friend bool operator==(const Label&, const Label&) = default;
};

// How an operation ended, or what a probe saw.
struct Outcome {
  std::size_t bytes = 0;  // received; for a probe, the length of the message
  std::int32_t tag = kAnyTag;
  PeerId peer = kAnyPeer;
  std::uint32_t number = 0;  // of the envelope, among those from that peer
  Cause error = Cause::kNone;
  bool cancelled = false;
};

// Names a process in a way that every process agrees on.
struct ProcessName {
  std::uint64_t job = 0;
  std::int64_t rank = 0;

  friend auto operator<=>(const ProcessName&, const ProcessName&) = default;  // NOLINT(modernize-use-nullptr)
};

}  // namespace baton::message

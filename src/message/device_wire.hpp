// The bodies of kDevice packets. `request` is the index of a request of whoever sends a Description, and otherwise of
// whoever reads the packet.
#pragma once

#include <variant>

#include "memory/cuda/sharing.hpp"
#include "message/wire.hpp"
#include "os/clock.hpp"
#include "transport/shm/segment.hpp"

namespace baton::message::device_wire {

// Of a device buffer, ahead of the envelope, offer or acceptance that names it.
struct Description {
  std::uint32_t request = 0;
  os::Nanoseconds last_turn = 0;
  memory::cuda::Exported exported;
};

// The program has freed this allocation, or it has left the cache.
struct Unmap {
  std::uint64_t id;
};

// This side cannot reach the other's buffer.
struct Decline {
  std::uint32_t request;
  ByteRange claimed{};  // before it found that out
};

// A slot of the stage holds these bytes.
struct Staged {
  std::uint32_t request;
  std::uint32_t slot;
  transport::shm::SharedRange stage;
  ByteRange range;
};

// A GPU is copying these bytes, and will sign a receipt in the stage.
struct Launched {
  std::uint32_t request;
  std::uint32_t receipt;
  transport::shm::SharedRange stage;
  std::uint64_t bytes;
};

// This side claimed bytes and failed to move them.
struct Failure {
  std::uint32_t request;
  Cause cause;
  std::uint64_t bytes;
};

using Notice = std::variant<Description, Unmap, Decline, Staged, Launched, Failure>;
static_assert(std::is_trivially_copyable_v<Notice>);

}  // namespace baton::message::device_wire

// Accesses that the origin carries out by itself. Each has finished when it returns.
#pragma once

#include <sys/types.h>

#include <span>

#include "window/access.hpp"
#include "window/hatch.hpp"
#include "window/seat.hpp"

namespace baton::window {

// The seats that make an update atomic.
struct Parties {
  Seat& origin;
  Seat& target;
  std::span<Seat> all;
};

// On memory of any kind that this process has mapped.
void access_mapped(const Access& access, const Parties& parties);

// One piece of such an access. The caller sees to the lock.
void apply_mapped(const Buffer& stream, const Piece& piece);

// On the host memory of another process: by cross-memory attach, but for the pieces that it takes through its hatch.
void access_attached(const Access& access, const Parties& parties, pid_t process, Handover& handover);

// Whether the kernel's copies between processes can reach this memory of the caller's. Not all mappings of devices can.
bool kernel_reaches(const std::byte* address, std::size_t size);

}  // namespace baton::window

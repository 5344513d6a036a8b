// Blocks of device memory. Any thread may call these.
#pragma once

#include <memory>

#include "memory/device/arena.hpp"

namespace baton::memory::device {

// Freed with its last copy.
using Block = std::shared_ptr<std::byte>;

// A block of a page or more is whole pages. `alignment` is a power of two. The contents are left as they were found.
// An arena goes back to the system with its last block, since other processes may be waiting for it.
Block allocate(const Origin& origin, std::size_t size, std::size_t alignment = 1);

// A block from the same device that a test pattern may overwrite, or null if there is none.
Block spare_beside(const Arena& arena, std::size_t size);

// Null unless the address lies in an arena. In a process that has none, it costs one load.
std::shared_ptr<const Arena> arena_at(const void* address);
// The same, but only if Origin::is_foreign().
std::shared_ptr<const Arena> foreign_arena_at(const void* address);

}  // namespace baton::memory::device

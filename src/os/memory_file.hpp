// Files that live only in memory, and vanish with their last descriptor or mapping.
#pragma once

#include <cstdint>

#include "os/descriptor.hpp"

namespace baton::os {

// Zero-filled, sparse, close-on-exec, and open to seals. The name shows only in /proc.
Descriptor make_memory_file(const char* name, std::uint64_t size = 0);

// Never shrinks it, so several processes may call this at once. Throws where `ulimit -f` would send a fatal signal.
void grow_memory_file(const Descriptor& file, std::uint64_t size);

}  // namespace baton::os

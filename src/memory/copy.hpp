#pragma once

#include <cstddef>
#include <cstdint>

namespace baton::memory {

enum class Stores : std::uint8_t {
  kCached,     // ordinary stores
  kStreaming,  // non-temporal: they go to memory without fetching the lines, and are fenced before the copy returns
};

// Copies between ranges of host memory that do not overlap.
void copy(std::byte* to, const std::byte* from, std::size_t size, Stores stores);

// A streaming copy in parts: other cores may see the parts late and in any order until finish_streaming().
void stream_part(std::byte* to, const std::byte* from, std::size_t size);
void finish_streaming();

}  // namespace baton::memory

#pragma once

#include <cstddef>
#include <cstdint>

namespace baton::memory {

enum class Stores : std::uint8_t {
  kCached,     // ordinary stores
  kStreaming,  // non-temporal: they go to memory without fetching the lines, and are fenced before the copy returns
};

// Copies between ranges of host memory that do not overlap. Prefer it to memcpy for more than a few lines: on AMD
// processors glibc's takes seven times as long when `to` lies 1 to 31 bytes further into its page than `from` does.
void copy(std::byte* to, const std::byte* from, std::size_t size, Stores stores = Stores::kCached);

// Starts fetching a line that is about to be written, away from any other core that holds it.
inline void prefetch_for_writing(const void* address) {
#if defined(__x86_64__)
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));  // the builtin needs a compiler flag to emit this
#else
  __builtin_prefetch(address, 1);
#endif
}

// A streaming copy in parts: other cores may see the parts late and in any order until finish_streaming().
void stream_part(std::byte* to, const std::byte* from, std::size_t size);
void finish_streaming();

}  // namespace baton::memory

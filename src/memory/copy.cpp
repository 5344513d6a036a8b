#include "memory/copy.hpp"

#include <algorithm>
#include <cstring>

#include "memory/vectors.hpp"
#include "os/mapping.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "memory/copy.cpp"
#include <hwy/foreach_target.h>
#include <hwy/cache_control.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace baton::memory::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// `to` is aligned to a cache line.
void stream_lines(std::byte* to, const std::byte* from, std::size_t lines) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  std::memcpy(to, from, lines * os::kCacheLine);
#else
  constexpr hn::ScalableTag<std::uint8_t> kBytes;
  constexpr std::size_t kWidth = hn::MaxLanes(kBytes);
  auto* out = reinterpret_cast<std::uint8_t*>(to);
  const auto* in = reinterpret_cast<const std::uint8_t*>(from);
  for (; lines != 0; --lines, out += os::kCacheLine, in += os::kCacheLine) {
#pragma GCC unroll 4
    for (std::size_t at = 0; at < os::kCacheLine; at += kWidth)
      hn::Stream(hn::LoadU(kBytes, in + at), kBytes, out + at);
  }
#endif
}

// At least a line. Stores are aligned; the first and last line are copied twice in part.
void copy_cached(std::byte* to, const std::byte* from, std::size_t size) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  std::memcpy(to, from, size);
#else
  constexpr hn::ScalableTag<std::uint8_t> kBytes;
  auto* out = reinterpret_cast<std::uint8_t*>(to);
  const auto* in = reinterpret_cast<const std::uint8_t*>(from);
  const auto copy_line = [&](std::size_t start) HWY_ATTR {
#pragma GCC unroll 4
    for (std::size_t at = 0; at < os::kCacheLine; at += hn::MaxLanes(kBytes)) {
      hn::StoreU(hn::LoadU(kBytes, in + start + at), kBytes, out + start + at);
    }
  };
  copy_line(0);
  const std::size_t last = size - os::kCacheLine;
#pragma GCC unroll 2
  for (std::size_t start = os::kCacheLine - reinterpret_cast<std::uintptr_t>(to) % os::kCacheLine; start < last;
       start += os::kCacheLine) {
    copy_line(start);
  }
  copy_line(last);
#endif
}

}  // namespace
}  // namespace baton::memory::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace baton::memory {

// Only whole lines are streamed: part of a line would cost a read and a write at the memory controller.
void stream_part(std::byte* to, const std::byte* from, std::size_t size) {
  const std::size_t head = std::min(size, -reinterpret_cast<std::uintptr_t>(to) % os::kCacheLine);
  const std::size_t tail = (size - head) % os::kCacheLine;
  if (head != 0) std::memcpy(to, from, head);
  BATON_WIDEST(stream_lines)(to + head, from + head, (size - head) / os::kCacheLine);
  if (tail != 0) std::memcpy(to + size - tail, from + size - tail, tail);
}

void finish_streaming() { hwy::FlushStream(); }

void copy(std::byte* to, const std::byte* from, std::size_t size, Stores stores) {
  constexpr std::size_t kLeastForOwnLoop = 2048;  // below this glibc uses vectors too
  if (size == 0) return;
  if (stores == Stores::kCached) {
    if (size < kLeastForOwnLoop) {
      std::memcpy(to, from, size);
    } else {
      BATON_WIDEST(copy_cached)(to, from, size);
    }
    return;
  }
  stream_part(to, from, size);
  finish_streaming();
}

}  // namespace baton::memory
#endif

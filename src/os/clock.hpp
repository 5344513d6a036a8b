#pragma once

#include <cstdint>
#include <ctime>

namespace baton::os {

using Nanoseconds = std::int64_t;
inline constexpr Nanoseconds kMicrosecond = 1000;
inline constexpr Nanoseconds kMillisecond = 1000 * kMicrosecond;
inline constexpr Nanoseconds kSecond = 1000 * kMillisecond;

// Monotonic, and the same for every process of a machine.
inline Nanoseconds now() {
  timespec time;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled on the next line
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

// One turn of a spinning loop.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb" ::: "memory");
#endif
}

}  // namespace baton::os

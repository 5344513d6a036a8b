#pragma once

#include <link.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace baton::memory {

enum class Kind : std::uint8_t {
  kHost,    // the processor can load and store it
  kDevice,  // only the CUDA driver may touch it; managed memory counts
};

namespace detail {

// The dynamic loader's link from its last library to the next. While that is null, the program has loaded nothing
// since it was last seen to have no CUDA driver. Until the first look it points to a link that is not null.
extern constinit std::atomic<link_map* const*> next_library;

Kind ask_kind(const void* address);

}  // namespace detail

// True only if every address is kHost. It costs two loads.
inline bool all_memory_is_host() {
  return __atomic_load_n(detail::next_library.load(std::memory_order_relaxed), __ATOMIC_RELAXED) == nullptr;
}

// Which kind of memory an address of this process lies in. In a process that uses CUDA, an address that is neither
// kind, such as a freed device pointer, counts as kDevice: using it then gives an error instead of a crash.
inline Kind kind_of(const void* address) {
  if (all_memory_is_host()) [[likely]] {
    return Kind::kHost;
  }
  return detail::ask_kind(address);
}

// False if BATON_GPU is off.
bool devices_enabled();

struct Region {
  std::byte* data = nullptr;
  std::size_t size = 0;
  Kind kind = Kind::kHost;
};

}  // namespace baton::memory

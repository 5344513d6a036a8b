#pragma once

#include <cstddef>
#include <cstdint>

namespace baton::memory {

enum class Kind : std::uint8_t {
  kHost,  // the processor can load and store it
};

// Which kind of memory an address of this process lies in.
inline Kind kind_of(const void* /*address*/) { return Kind::kHost; }

struct Region {
  std::byte* data = nullptr;
  std::size_t size = 0;
  Kind kind = Kind::kHost;
};

}  // namespace baton::memory

#pragma once

#include <cstddef>
#include <span>

#include "datatype/layout.hpp"
#include "memory/copy.hpp"
#include "memory/region.hpp"

namespace baton::datatype {

// The program's data, seen as a stream of `bytes` packed bytes. It owns neither the memory nor the layout.
struct Buffer {
  std::byte* base = nullptr;
  std::size_t bytes = 0;
  const Layout* layout = nullptr;  // null where the stream is simply base[0, bytes); else items start at `base`
  memory::Kind kind = memory::Kind::kHost;

  [[nodiscard]] bool contiguous() const { return layout == nullptr; }
  // Whether memcpy can read and write it.
  [[nodiscard]] bool plain() const { return layout == nullptr && kind == memory::Kind::kHost; }
};

inline Buffer host_bytes(const void* data, std::size_t bytes) {
  return {static_cast<std::byte*>(const_cast<void*>(data)), bytes};
}

// Each of these works on any kind of memory, starts and stops at any byte, and has finished when it returns.

// Copies the stream's bytes from `offset` on into host memory.
void pack(const Buffer& from, std::size_t offset, std::span<std::byte> to,
          memory::Stores stores = memory::Stores::kCached);
// Copies host memory into the stream from `offset` on.
void unpack(std::span<const std::byte> from, const Buffer& to, std::size_t offset);
// Copies the first `bytes` of one stream into another.
void copy(const Buffer& from, const Buffer& to, std::size_t bytes);

}  // namespace baton::datatype

// What pack, unpack and copy do when a Buffer is not in host memory. Never called for zero bytes.
#pragma once

#include "datatype/buffer.hpp"

namespace baton::datatype {

void pack_from_device(const Buffer& from, std::size_t offset, std::span<std::byte> to);
void unpack_to_device(std::span<const std::byte> from, const Buffer& to, std::size_t offset);
// Either buffer, but not both, may be in host memory.
void copy_with_device(const Buffer& from, const Buffer& to, std::size_t bytes);

}  // namespace baton::datatype

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace baton::transport {

// Travels with every packet. A transport gives these fields no meaning.
struct Header {
  std::uint8_t type = 0;
  std::int32_t tag = 0;
  std::uint64_t context = 0;
};

// A packet that has arrived. Its payload is valid until it is consumed.
struct Packet {
  Header header;
  std::span<const std::byte> payload;
};

}  // namespace baton::transport

// The packets of the message protocol; docs/protocol.md tells the story. Requests are named by their index.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "os/error.hpp"
#include "transport/packet.hpp"

namespace baton::message {

// Messages up to this size are sent whole, without asking.
inline constexpr std::size_t kEagerLimit = 64 << 10;
// A synchronous message up to this size rides behind its Announce.
inline constexpr std::size_t kCarriedLimit = 960;

enum PacketType : std::uint8_t {
  // From the sender of a message. The first two are envelopes: their headers hold its context and tag.
  kEager,     // the payload is the message
  kAnnounce,  // an Announce
  kData,      // the header's tag names the receive, and its context is the offset of the payload
  kLost,      // a Lost
  kReset,     // every offer made so far is void; the tag is the serial of the first that was never looked at
  // These three only on the network.
  kWritten,    // the whole message is in the buffer of the receive that the tag names
  kWithdrawn,  // the offer in the slot that the tag names was not paired, and now never will be
  kRevoke,     // asks to drop the envelope with this context and tag, of the send that the payload names
  // From the receiver.
  kOffer,     // an Offer
  kWithdraw,  // the offer in the slot that the tag names was cancelled; on the network, asks that it be
  kAccept,    // an Accept
  kWriteTo,   // on the network, in place of an Accept: the Destination of the send that the tag names
  kRefusal,   // a Refusal
  kRevoked,   // the envelope of the send that the tag names was dropped
  kThrottle,  // too many unexpected bytes are waiting: send envelopes only
  kResume,
  // Between two DeviceMovers.
  kDevice,
};

// In place of an address: the buffer is in device memory, and a kDevice packet has described it.
inline constexpr std::uint64_t kOnDevice = 1;

// How a large message moves while both sides are waiting for it.
enum class CopyMethod : std::uint8_t {
  kDirect,     // each side copies a share between the two buffers
  kCached,     // the sender copies into blocks and the receiver out of them
  kStreaming,  // the same with non-temporal stores
};

struct Announce {
  std::uint64_t size;
  std::uint64_t address;  // of the data, or 0 if the receiver may not read it directly
  std::uint64_t key;      // that goes with the address, on the network
  std::uint32_t send;
  std::uint32_t claim;     // or kNoClaim
  std::uint64_t buffered;  // not 0: it is eager, but other peers hold all the blocks; if it is unexpected, read it now
};

// Where a message is to go.
struct Destination {
  std::uint64_t capacity;
  std::uint64_t address;  // or 0 if neither side may copy directly
  std::uint32_t receive;
  CopyMethod method;
  std::uint64_t key = 0;  // that goes with the address, on the network
};

// The header's tag names the send, and its context is the destination's address. The rest then needs no block.
struct Accept {
  std::uint64_t capacity;
  std::uint32_t receive;
  CopyMethod method;
};

struct Offer {
  std::uint32_t seen;  // envelopes that the receiver had matched or put aside
  std::uint16_t epoch;
  std::uint16_t slot;    // in the receiver's OfferWords
  std::uint32_t word;    // what the slot holds while this offer is open
  std::uint32_t serial;  // how many offers came before it
  Destination destination;
  // These two travel in the header. The rest then needs no block.
  std::uint64_t context;
  std::int32_t tag;  // or kAnyTag
};
inline constexpr std::size_t kOfferPayload = offsetof(Offer, context);

struct ByteRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] std::uint64_t size() const { return end - begin; }
  [[nodiscard]] bool empty() const { return begin == end; }
};

// The receiver claimed these bytes and could not read them: the sender is to send them, and all the rest.
struct Refusal {
  std::uint32_t send;
  ByteRange range;
};

// The sender could not read these bytes from its own buffer.
struct Lost {
  std::uint32_t receive;
  Cause cause;
  std::uint64_t bytes;
};

template <class Body>
Body read_body(std::span<const std::byte> payload) {
  invariant(payload.size() >= sizeof(Body), "a packet is as long as its type says");
  Body body{};
  std::memcpy(&body, payload.data(), sizeof body);
  return body;
}

inline Offer read_offer(const transport::Packet& packet) {
  invariant(packet.payload.size() == kOfferPayload, "a packet is as long as its type says");
  Offer offer{};
  std::memcpy(static_cast<void*>(&offer), packet.payload.data(), kOfferPayload);
  offer.context = packet.header.context;
  offer.tag = packet.header.tag;
  return offer;
}

}  // namespace baton::message

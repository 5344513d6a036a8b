#pragma once

#include <optional>

#include "transport/ofi/link.hpp"
#include "transport/shm/channel.hpp"

namespace baton::transport {

// Ordered packets to and from one peer: through shared memory, or over the network. One thread at a time uses it.
class Channel {
 public:
  static constexpr std::size_t kLargestPayload = ofi::kLargestPayload;  // of either kind
  static_assert(kLargestPayload <= shm::Channel::kLargestPayload);

  Channel(shm::Port& port, shm::Seat seat) : shared_(std::in_place, port, seat) {}
  explicit Channel(ofi::Link& link) : link_(&link) {}

  // Each kind has more to offer than packets: claims and cross-memory attach, or registered buffers and copies.
  [[nodiscard]] bool remote() const { return link_ != nullptr; }
  shm::Channel& shared() { return *shared_; }
  ofi::Link& link() { return *link_; }

  // The sending functions return false if there is no room.

  // A whole buffer, which the peer need not see before it next looks.
  [[gnu::always_inline]] bool try_send(Header header, const datatype::Buffer& buffer) {
    if (remote()) [[unlikely]] {
      return link_->try_send(header, buffer, 0, buffer.bytes, ofi::Haste::kNone);
    }
    return shared_->try_send(header, buffer);
  }
  // Part of a buffer, which the peer should take soon.
  bool try_stream(Header header, const datatype::Buffer& buffer, std::size_t offset, std::size_t size,
                  memory::Stores stores) {
    return remote() ? link_->try_send(header, buffer, offset, size, ofi::Haste::kUrgent)
                    : shared_->try_send(header, buffer, offset, size, stores);
  }
  // The same for a few bytes.
  bool try_send(Header header, std::span<const std::byte> payload) {
    return send(header, payload, ofi::Haste::kUrgent);
  }
  // The same again, but a remote channel always has room for it.
  bool try_post(Header header, std::span<const std::byte> payload) {
    return send(header, payload, ofi::Haste::kCertain);
  }
  bool has_room(std::size_t size) { return remote() ? link_->has_room(size) : shared_->has_room(size); }
  // Whether there is no room although this peer is not to blame.
  bool starved_of(std::size_t size) { return !remote() && shared_->starved_of(size); }

  // Calls `read` with the shm::Channel or the ofi::Link. Both have next(), open() and consume().
  template <class Read>
  decltype(auto) with_reader(Read read) {
    return remote() ? read(*link_) : read(*shared_);
  }

  // Call before putting it aside. While its user is busy, progress comes back to it without waiting for a packet.
  void put_aside(bool busy) {
    if (remote()) [[unlikely]] {
      link_->ask_for_visit(busy);
    } else if (busy) {
      shared_->watch();
    }
  }

  [[nodiscard]] bool peer_is_waiting() const { return !remote() && shared_->peer_is_waiting(); }
  bool sharing_is_dear() { return remote() || shared_->sharing_is_dear(); }
  bool can_access_peer() { return !remote() && shared_->cross_memory().works(); }

 private:
  bool send(Header header, std::span<const std::byte> payload, ofi::Haste haste) {
    if (!remote()) return shared_->try_send(header, payload);
    return link_->try_send(header, datatype::host_bytes(payload.data(), payload.size()), 0, payload.size(), haste);
  }

  ofi::Link* link_ = nullptr;
  std::optional<shm::Channel> shared_;
};

}  // namespace baton::transport

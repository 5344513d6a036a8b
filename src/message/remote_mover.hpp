#pragma once

#include <unordered_map>

#include "message/outbox.hpp"
#include "message/progress.hpp"
#include "message/request.hpp"

namespace baton::message {

// Moves the data of a rendezvous with one peer on the network, straight between the two buffers where both can be
// registered. There is no claim to share, so the protocol names the mover: the sender writes into a buffer that was
// offered, and the receiver reads into any other, or has it written if the network loses packets. Every call needs the
// peer's lock.
class RemoteMover {
 public:
  using RemoteBuffer = transport::ofi::RemoteBuffer;

  RemoteMover(transport::ofi::Link& link, Outbox& outbox) : link_(link), outbox_(outbox) {}

  // Each of these makes a request one that the peer may name, until end(). The first two return what the peer needs to
  // reach its buffer, with no address if the data must be staged.
  RemoteBuffer begin_send(Request& send);
  RemoteBuffer begin_offer(Request& receive);
  void begin_receive(Request& receive, RemoteBuffer source);
  void end(const Request& request) { parts_.erase(request.index); }

  // Each starts to copy the transfer's bytes, or returns false if they must be staged.
  bool write(Request& send, RemoteBuffer destination);
  bool read(Request& receive);
  // Counts the copies that have finished, and tells the peer.
  Step advance();

  // Whether a packet is well formed, and names only what this peer may name just now. Any other is to be dropped.
  [[nodiscard]] bool admits(const transport::Packet& packet) const;
  [[nodiscard]] bool is_announced(std::uint32_t send) const {
    return find(send, true, Request::State::kAnnounced) != nullptr;
  }

  // In place of the shared ones.
  transport::shm::OfferWords own_offers{};
  transport::shm::OfferWords offers_of_peer{};

 private:
  struct Part {
    Request* request = nullptr;
    bool sending = false;
    transport::ofi::Registration registration;
    RemoteBuffer source;  // of a receive
  };

  Part& add(Request& request, bool sending);
  bool enrol(Part& part, std::size_t bytes, transport::ofi::Access access);
  bool ask_for_write(Part& part);
  bool start(Part& part, transport::ofi::Link::Direction direction, RemoteBuffer remote);
  [[nodiscard]] const Request* find(std::uint32_t index, bool sending, Request::State state) const;
  [[nodiscard]] bool has_room_for(std::uint32_t receive, std::uint64_t offset, std::uint64_t bytes) const;

  transport::ofi::Link& link_;
  Outbox& outbox_;
  std::unordered_map<std::uint32_t, Part> parts_;  // by the request's index
};

}  // namespace baton::message

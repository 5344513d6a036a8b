#pragma once

#include "message/receiver.hpp"
#include "message/sender.hpp"
#include "os/lock.hpp"
#include "os/relaxed.hpp"
#include "transport/channel.hpp"

namespace baton::message {

// Everything about the traffic with one other process in one lane, under one lock. Made on first use.
struct alignas(os::kCacheLine) Peer {
  Peer(PeerId id, transport::shm::Port& port, transport::shm::Seat seat, RequestPool& requests, Mailroom& mailroom,
       bool crowded)
      : channel(port, seat),
        outbox(channel),
        devices(channel, outbox),
        sender(channel, outbox, devices, nullptr, requests),
        receiver(id, channel, outbox, devices, nullptr, requests, mailroom, crowded) {}
  Peer(PeerId id, transport::ofi::Link& link, RequestPool& requests, Mailroom& mailroom)
      : channel(link),
        outbox(channel),
        devices(channel, outbox),
        remote(std::make_unique<RemoteMover>(link, outbox)),
        sender(channel, outbox, devices, remote.get(), requests),
        receiver(id, channel, outbox, devices, remote.get(), requests, mailroom, false) {}

  // Takes packets that have arrived, and returns whether there were any.
  bool read_packets();
  // That, and a share of the work on transfers. It may let go of the lock for a while.
  Step advance(Effort effort);
  // Call before posting. A GPU can start a copy at once, and so gains from an offer or envelope that is still unread.
  void catch_up_for_devices(const datatype::Buffer& buffer) {
    if ((buffer.kind == memory::Kind::kDevice || devices.in_use()) && buffer.bytes > kEagerLimit) [[unlikely]] {
      if (buffer.kind == memory::Kind::kDevice) DeviceMover::note_post();
      read_packets();
    }
  }
  // Call before letting go of the lock, after anything that may have left work for progress.
  void note_work() {
    busy = sender.busy() || receiver.busy() || !outbox.empty();
    channel.put_aside(busy);
  }
  // Whether the peer would miss something if this process ended now.
  [[nodiscard]] bool unfinished() const { return sender.busy() || receiver.moving() || !outbox.empty(); }

  os::Lock lock;
  os::Relaxed<bool> busy;
  std::uint8_t shortcuts_taken = 1;  // each time this wraps, a call takes the long way, which reads packets
  transport::Channel channel;
  Outbox outbox;
  DeviceMover devices;
  std::unique_ptr<RemoteMover> remote;  // null unless the channel is
  Sender sender;
  Receiver receiver;
  // In the first lane only: who serves each of the others. Their threads read this without touching the rest.
  alignas(os::kCacheLine) std::array<std::atomic<Peer*>, kLanes> lanes{};

 private:
  template <class Reader>
  bool read_from(Reader& reader);
};

}  // namespace baton::message

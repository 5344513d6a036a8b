#include "message/remote_mover.hpp"

#include "datatype/device_array.hpp"
#include "message/tracing.hpp"
#include "os/settings.hpp"
#include "transport/ofi/endpoint.hpp"
#include "transport/shm/claim_pool.hpp"

namespace baton::message {
namespace {

using transport::ofi::Access;
using Direction = transport::ofi::Link::Direction;
using State = Request::State;

os::Counter bytes_read("network_bytes_read", "Bytes that this rank, as a late receiver, read by RDMA.");
os::Counter bytes_written("network_bytes_written", "Bytes that this rank wrote by RDMA into its receivers' buffers.");

template <class Body>
bool holds(const transport::Packet& packet) {
  return packet.payload.size() == sizeof(Body);
}

bool is_announce(const transport::Packet& packet) {
  if (packet.payload.size() < sizeof(Announce)) return false;
  const auto announce = read_body<Announce>(packet.payload);
  const std::size_t carried = packet.payload.size() - sizeof announce;
  return announce.claim == transport::shm::kNoClaim && (carried == 0 || carried == announce.size);
}

}  // namespace

RemoteMover::Part& RemoteMover::add(Request& request, bool sending) {
  Part& part = parts_[request.index];
  part.request = &request;
  part.sending = sending;
  return part;
}

// Registering costs more than copying a message that fits in one packet.
bool RemoteMover::enrol(Part& part, std::size_t bytes, Access access) {
  const datatype::Buffer& buffer = part.request->buffer;
  if (!part.registration && buffer.contiguous() && bytes > kEagerLimit) {
    part.registration = {link_.endpoint(), {buffer.base, bytes, buffer.kind}, access};
  }
  return static_cast<bool>(part.registration);
}

RemoteMover::RemoteBuffer RemoteMover::begin_send(Request& send) {
  if (send.buffer.kind == memory::Kind::kDevice) datatype::device_array(send.buffer);  // throws if it is bad
  Part& part = add(send, true);
  enrol(part, send.buffer.bytes, Access::kRead);
  return part.registration.remote();
}

RemoteMover::RemoteBuffer RemoteMover::begin_offer(Request& receive) {
  Part& part = add(receive, false);
  enrol(part, receive.buffer.bytes, Access::kWrite);
  return part.registration.remote();
}

void RemoteMover::begin_receive(Request& receive, RemoteBuffer source) { add(receive, false).source = source; }

bool RemoteMover::write(Request& send, RemoteBuffer destination) {
  Part& part = parts_.at(send.index);
  return destination.address != 0 && part.registration && start(part, Direction::kWrite, destination);
}

bool RemoteMover::read(Request& receive) {
  Part& part = parts_.at(receive.index);
  if (part.source.address == 0 || receive.transfer.total == 0) return false;
  if (link_.endpoint().guards() != 0) return ask_for_write(part);
  return enrol(part, receive.transfer.total, Access::kNone) && start(part, Direction::kRead, part.source);
}

// A lost packet of a read draws no NAK, so no switch could hasten its recovery.
bool RemoteMover::ask_for_write(Part& part) {
  const Request& receive = *part.request;
  if (!enrol(part, receive.transfer.total, Access::kWrite)) return false;
  const RemoteBuffer target = part.registration.remote();
  const Destination destination{receive.transfer.total, target.address, receive.index, CopyMethod::kCached, target.key};
  outbox_.post({kWriteTo, static_cast<std::int32_t>(receive.transfer.remote_request)},
               std::as_bytes(std::span(&destination, 1)));
  return true;
}

bool RemoteMover::start(Part& part, Direction direction, RemoteBuffer remote) {
  Request& request = *part.request;
  request.transfer.began = trace::now_if_on();
  link_.start_copy(direction, part.registration, remote, request.transfer.total, request.index);
  request.transfer.by_rdma = true;
  return true;
}

Step RemoteMover::advance() {
  Step step = Step::kIdle;
  while (const std::optional<std::uint32_t> index = link_.finished_copy()) {
    const Part& part = parts_.at(*index);
    Transfer& transfer = part.request->transfer;
    transfer.staged = transfer.total;
    if (part.sending) {
      bytes_written.add(transfer.total);
      trace_sent_bytes(*part.request, trace::Mover::kNetwork, transfer.total, transfer.began);
      outbox_.post({kWritten, static_cast<std::int32_t>(transfer.remote_request)});
    } else {
      bytes_read.add(transfer.total);
      trace_received_bytes(*part.request, trace::Mover::kNetwork, transfer.total, transfer.began);
      outbox_.post_accept(transfer.remote_request);
    }
    step = Step::kProgressed;
  }
  return step;
}

const Request* RemoteMover::find(std::uint32_t index, bool sending, State state) const {
  const auto found = parts_.find(index);
  if (found == parts_.end() || found->second.sending != sending) return nullptr;
  return found->second.request->is(state) ? found->second.request : nullptr;
}

bool RemoteMover::has_room_for(std::uint32_t receive, std::uint64_t offset, std::uint64_t bytes) const {
  const Request* request = find(receive, false, State::kMoving);
  if (request == nullptr || request->transfer.by_rdma) return false;
  const Transfer& transfer = request->transfer;
  return bytes <= transfer.total - transfer.staged && offset <= transfer.total - bytes;
}

bool RemoteMover::admits(const transport::Packet& packet) const {
  const auto named = static_cast<std::uint32_t>(packet.header.tag);
  switch (packet.header.type) {
    case kEager:
      return packet.header.tag >= 0;
    case kAnnounce:
      return packet.header.tag >= 0 && is_announce(packet);
    case kData:
      return has_room_for(named, packet.header.context, packet.payload.size());
    case kLost: {
      if (!holds<Lost>(packet)) return false;
      const auto lost = read_body<Lost>(packet.payload);
      return lost.cause <= Cause::kSystem && has_room_for(lost.receive, 0, lost.bytes);
    }
    case kWritten:
      return has_room_for(named, 0, 0);
    case kWithdraw:
    case kWithdrawn:
      return named < transport::shm::kOfferSlots;
    case kRevoke:
      return packet.header.tag >= 0 && holds<std::uint32_t>(packet);
    case kOffer:
      return packet.payload.size() == kOfferPayload && read_offer(packet).slot < transport::shm::kOfferSlots;
    case kAccept:
      return holds<Accept>(packet) && packet.header.context == 0 && is_announced(named);
    case kWriteTo:
      return holds<Destination>(packet) && is_announced(named);
    case kRevoked:
      return is_announced(named);
    case kReset:
    case kThrottle:
    case kResume:
      return true;
    default:
      return false;
  }
}

}  // namespace baton::message

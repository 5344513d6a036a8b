// From a send's start to its match. sender_transfer.cpp moves the data.
#include "message/sender.hpp"

#include "message/chunks.hpp"
#include "os/settings.hpp"

namespace baton::message {
namespace {

using Phase = transport::shm::Claim::Phase;
using State = Request::State;

os::Counter announced("rendezvous_sends", "Sends whose envelope went ahead of their data.");
os::Counter resets("offer_resets", "Times that a sender could no longer pair offers and voided them.");

bool is_carried(const Request& send) {
  return send.buffer.bytes <= (send.mode == SendMode::kSynchronous ? kCarriedLimit : 0);
}

bool leave_open_phase(transport::shm::Claim* claim, Phase next) {
  Phase phase = Phase::kOpen;
  return claim != nullptr && claim->phase.compare_exchange_strong(phase, next);
}

}  // namespace

void Sender::start(Request& send) {
  send.become(State::kQueued);
  queued_.push(send);
  transmit_queued();
}

bool Sender::transmit_queued() {
  bool any = false;
  while (Request* send = queued_.front()) {
    try {
      if (!transmit(*send)) break;
    } catch (const Error& error) {
      queued_.remove(*send);
      if (remote_ != nullptr) remote_->end(*send);
      send->note_failure(error);
      send->finish();
    }
    any = true;
  }
  return any;
}

bool Sender::transmit(Request& send) {
  if (send.mode == SendMode::kSynchronous || throttled_) return announce(send, false);
  if (send.buffer.bytes > kEagerLimit) {
    // While it fits one block, asking first costs more than it saves.
    const bool fits =
        remote_ == nullptr && send.buffer.plain() && send.buffer.bytes <= transport::shm::Channel::kLargestPayload;
    if (!fits || !transmit_eager(channel_, send.label, send.buffer)) return announce(send, false);
  } else if (!transmit_eager(channel_, send.label, send.buffer)) {
    return channel_.starved_of(send.buffer.bytes) && send.buffer.plain() && channel_.can_access_peer() &&
           announce(send, true);
  }
  queued_.remove(send);
  if (remote_ != nullptr) remote_->end(send);  // it may have tried to announce itself while throttled
  send.finish();
  return true;
}

void Sender::spend_offer() { pairer_.pair_last(); }

bool Sender::announce(Request& send, bool buffered) {
  struct {
    Announce body;
    std::array<std::byte, kCarriedLimit> carried;
  } packet;  // NOLINT(cppcoreguidelines-pro-type-member-init): only what is filled is sent
  const std::size_t carried = is_carried(send) ? send.buffer.bytes : 0;
  if (carried != 0) datatype::pack(send.buffer, 0, {packet.carried.data(), carried});
  packet.body = {send.buffer.bytes, 0, 0, send.index, transport::shm::kNoClaim, buffered};
  if (!describe(send, packet.body)) return false;
  const auto payload = std::as_bytes(std::span(&packet, 1)).first(sizeof(Announce) + carried);

  const std::uint32_t claim = packet.body.claim;
  if (!channel_.try_send({kAnnounce, send.label.tag, send.label.context}, payload)) {
    if (claim != transport::shm::kNoClaim) channel_.shared().port().claims().put_back(claim);
    return false;
  }

  announced.add();
  trace_announcement(send, pairer_.sent());
  queued_.remove(send);
  send.become(State::kAnnounced);
  send.transfer = {};
  send.transfer.number = pairer_.sent();
  send.transfer.claim_index = claim;
  if (claim != transport::shm::kNoClaim) send.transfer.claim = &channel_.shared().own_claim(claim);
  pairer_.record(send.label.context, send.label.tag, send.index);
  if (pairer_.has_offers()) {
    if (const std::optional<Offer> offer = pairer_.pair_last()) pair(send, *offer);
  }
  return true;
}

// Says how the receiver can reach the data. False if the channel is full.
bool Sender::describe(Request& send, Announce& announce) {
  if (remote_ != nullptr) {
    const RemoteMover::RemoteBuffer source = remote_->begin_send(send);
    announce.address = source.address;
    announce.key = source.key;
    return true;
  }
  if (send.buffer.kind == memory::Kind::kDevice && !devices_.describe_send(send)) return false;
  announce.address = direct_address(send.buffer);
  announce.claim = channel_.shared().port().claims().open();
  return true;
}

void Sender::take(const transport::Packet& packet) {
  switch (packet.header.type) {
    case kOffer:
      return take_offer(read_offer(packet));
    case kWithdraw:
      return take_withdrawal(packet.header.tag);
    case kRevoked: {
      Request& send = send_named(packet.header.tag);
      send.outcome.cancelled = true;
      return finish(send);
    }
    case kAccept: {
      const auto accept = read_body<Accept>(packet.payload);
      return begin(send_named(packet.header.tag),
                   {accept.capacity, packet.header.context, accept.receive, accept.method});
    }
    case kWriteTo:
      return begin(send_named(packet.header.tag), read_body<Destination>(packet.payload));
    case kRefusal: {
      const auto refusal = read_body<Refusal>(packet.payload);
      Transfer& transfer = send_named(refusal.send).transfer;
      transfer.owed[1] = refusal.range;
      transfer.remote_address = 0;
      return;
    }
    default:
      throttled_ = packet.header.type == kThrottle;
  }
}

void Sender::take_withdrawal(std::uint32_t slot) {
  if (remote_ == nullptr) return pairer_.forget_cancelled_offers();
  if (pairer_.withdraw(slot)) outbox_.post({kWithdrawn, static_cast<std::int32_t>(slot)});
}

// An offer comes before the Accept of the send that it pairs with, so that send is still there.
void Sender::take_offer(const Offer& offer) {
  const Pairer::Action action = pairer_.take_offer(offer);
  if (action.kind == Pairer::Action::kSendReset) {
    resets.add();
    outbox_.post({kReset, static_cast<std::int32_t>(offer.serial)});
  } else if (action.kind == Pairer::Action::kPaired && action.send != Pairer::kEagerSend) {
    if (remote_ == nullptr || remote_->is_announced(action.send)) pair(send_named(action.send), offer);
  }
}

// If the receiver settles the claim first, an Accept is on its way, and the offer is merely spent. On the
// network there is no such race: the receiver leaves an offered buffer to the sender.
void Sender::pair(Request& send, const Offer& offer) {
  send.transfer.paired = true;
  if (is_carried(send)) return;
  if (remote_ != nullptr || leave_open_phase(send.transfer.claim, Phase::kPaired)) begin(send, offer.destination);
}

void Sender::begin(Request& send, const Destination& destination) {
  Transfer& transfer = send.transfer;
  transfer.total = std::min(send.buffer.bytes, destination.capacity);
  if (transfer.total == 0) return finish(send);
  const bool direct = transfer.claim != nullptr && send.buffer.plain();
  transfer.remote_address = direct ? destination.address : 0;
  transfer.remote_request = destination.receive;
  transfer.method = destination.method;
  send.become(State::kMoving);
  moving_.push(send);
  if (remote_ != nullptr) {
    remote_->write(send, {destination.address, destination.key});
  } else {
    devices_.begin(send, DeviceMover::Role::kSender, destination.address);
  }
}

void Sender::cancel(Request& send) {
  if (send.is(State::kQueued)) {
    queued_.remove(send);
    if (remote_ != nullptr) remote_->end(send);
    send.outcome.cancelled = true;
    return send.finish();
  }
  if (!send.is(State::kAnnounced) || send.transfer.paired) return;
  if (remote_ != nullptr) {  // the receiver decides, and can drop only what no offer would have taken
    outbox_.post({kRevoke, send.label.tag, send.label.context}, std::as_bytes(std::span(&send.index, 1)));
  } else if (leave_open_phase(send.transfer.claim, Phase::kCancelled)) {
    pairer_.cancel(send.transfer.number);
    send.outcome.cancelled = true;
    finish(send);
  }
}

Step Sender::advance(Effort effort, os::Lock& held) {
  if (transmit_queued()) return Step::kProgressed;
  staging_stalled_ = false;
  return serve_oldest(moving_, idle_rounds_, [&](Request& send) { return serve(send, effort, held); });
}

Request& Sender::send_named(std::uint32_t index) {
  Request* send = requests_.find(index);
  invariant(send != nullptr && !send->done(), "a peer names a send that is in progress");
  return *send;
}

void Sender::finish(Request& send) {
  if (send.transfer.on_device) devices_.end(send);
  if (remote_ != nullptr) remote_->end(send);
  if (send.transfer.claim != nullptr) channel_.shared().port().claims().retire(send.transfer.claim_index);
  send.finish();
}

}  // namespace baton::message

// How a receiver moves the data of a matched message.
#include "message/chunks.hpp"
#include "message/receiver.hpp"
#include "os/settings.hpp"

namespace baton::message {
namespace {

constexpr std::size_t kMostStagedInOneTurn = 1536 << 10;

// In the order of CopyMethod, after the first.
os::Setting forced_method("BATON_COPY", os::Setting::Type::kChoice, "measured",
                          "How a large message moves while both of its ranks wait.",
                          "measured|direct|cached|streaming");

os::Counter bytes_read("bytes_read_directly", "Bytes that this rank, as receiver, read from a sender's buffer.");

}  // namespace

Destination Receiver::destination_for(Request& receive, std::size_t bytes, bool source_is_plain) {
  if (receive.buffer.kind == memory::Kind::kDevice) {
    devices_.describe_receive(receive);
    return {receive.buffer.bytes, kOnDevice, receive.index, CopyMethod::kCached};
  }
  const bool plain = source_is_plain && receive.buffer.plain();
  const CopyChooser::Situation situation{bytes, channel_.sharing_is_dear(), plain && channel_.can_access_peer()};
  CopyMethod method = CopyChooser::guess(situation);
  if (forced_method.number() != 0) {
    method = static_cast<CopyMethod>(forced_method.number() - 1);
  } else if (crowded_) {
    // The peer may be waiting and yet not running. What its blocks cannot hold at once, whichever side runs must move.
    method = situation.direct_possible && bytes > kMostStagedInOneTurn ? CopyMethod::kDirect : CopyMethod::kCached;
  } else if (plain) {
    method = chooser_.choose(situation);
  }
  receive.transfer.method = method;
  return {receive.buffer.bytes, situation.direct_possible ? direct_address(receive.buffer) : 0, receive.index, method};
}

void Receiver::begin_transfer(Request& receive, const Envelope& envelope, const Announce& announce) {
  const std::size_t total = std::min(announce.size, receive.buffer.bytes);
  receive.outcome.bytes = total;
  if (total < announce.size) receive.outcome.error = Cause::kTruncated;
  Transfer& transfer = receive.transfer;
  receive.become(Request::State::kMoving);
  if (remote_ != nullptr) {
    transfer = {
        .total = total, .remote_request = announce.send, .paired = envelope.paired(), .number = transfer.number};
    moving_.push(receive);
    remote_->begin_receive(receive, {announce.address, announce.key});
    if (!transfer.paired) fetch(receive);
    finish_if_moved(receive);
    return;
  }
  if (!envelope.paired()) {
    outbox_.post_accept(announce.send, destination_for(receive, total, announce.address != 0));
  }
  transfer = {.claim = envelope.claim, .total = total, .remote_request = announce.send, .method = transfer.method};
  if (envelope.claim != nullptr && receive.buffer.plain()) transfer.remote_address = announce.address;
  transfer.began = trace::now_if_on();
  patience_.note_envelope();
  if (moving_.empty()) {
    const bool from_the_start = channel_.shared().port().is_waiting() && channel_.peer_is_waiting() &&
                                envelope.claim != nullptr &&
                                envelope.claim->next.load(std::memory_order_relaxed) < total;
    timed_since_ = from_the_start ? os::now() : 0;
  }
  moving_.push(receive);
  devices_.begin(receive, DeviceMover::Role::kReceiver, announce.address);
  if (total == 0 || envelope.paired()) finish_if_moved(receive);
}

// On the network: reads the message, or else asks for it in packets.
void Receiver::fetch(Request& receive) {
  if (remote_->read(receive)) return;
  outbox_.post_accept(receive.transfer.remote_request, {receive.buffer.bytes, 0, receive.index, CopyMethod::kCached});
}

void Receiver::take_data(const transport::Packet& packet) {
  if (packet.header.type == kLost) {
    const auto lost = read_body<Lost>(packet.payload);
    Request& receive = receive_named(lost.receive);
    receive.outcome.error = lost.cause;
    receive.transfer.staged += lost.bytes;
    finish_if_moved(receive);
    return;
  }
  Request& receive = receive_named(packet.header.tag);
  if (packet.header.type == kWritten) {
    receive.transfer.staged = receive.transfer.total;
    finish_if_moved(receive);
    return;
  }
  const std::uint64_t offset = packet.header.context;
  invariant(offset + packet.payload.size() <= receive.transfer.total, "data lies within its message");
  const trace::Ticks began = trace::now_if_on();
  try {
    datatype::unpack(packet.payload, receive.buffer, offset);
  } catch (const Error& error) {
    receive.note_failure(error);
  }
  trace_received_bytes(receive, trace::Mover::kStaged, packet.payload.size(), began);
  receive.transfer.staged += packet.payload.size();
  finish_if_moved(receive);
}

Step Receiver::advance(Effort effort, os::Lock& held) {
  if (throttling_) enforce_budget();
  if (effort != Effort::kWait) timed_since_ = 0;
  return serve_oldest(moving_, idle_rounds_, [&](Request& receive) { return serve(receive, effort, held); });
}

Step Receiver::serve(Request& receive, Effort effort, os::Lock& held) {
  const Step step = receive.transfer.on_device ? devices_.serve(receive, effort) : read_if_wise(receive, effort, held);
  return finish_if_moved(receive) ? Step::kProgressed : step;
}

Step Receiver::read_if_wise(Request& receive, Effort effort, os::Lock& held) {
  Transfer& transfer = receive.transfer;
  if (transfer.remote_address == 0 || !channel_.can_access_peer()) return Step::kIdle;
  const bool alone = !channel_.peer_is_waiting();
  if (!alone) {
    patience_.note_sender_waiting(transfer);
    // Nobody rings when the sender stops waiting.
    if (effort != Effort::kWait || transfer.method != CopyMethod::kDirect) return Step::kPolling;
  }
  if (all_claimed(transfer)) return Step::kIdle;
  if (alone && effort == Effort::kWait && patience_.should_wait(transfer)) return Step::kPolling;
  if (alone) timed_since_ = 0;

  const auto read = [&](std::uint64_t from, std::span<std::byte> to) {
    const trace::Ticks began = trace::now_if_on();
    const bool copied = channel_.shared().cross_memory().read(from, to);
    if (copied) bytes_read.add(to.size());
    if (copied) transfer.read += to.size();
    if (copied) trace_received_bytes(receive, trace::Mover::kDirect, to.size(), began);
    return copied;
  };
  const ByteRange refused = copy_chunk(receive, channel_.shared(), held, read);
  if (!refused.empty()) {
    transfer.remote_address = 0;
    outbox_.post_body(kRefusal, Refusal{transfer.remote_request, refused});
  }
  return Step::kProgressed;
}

bool Receiver::finish_if_moved(Request& receive) {
  if (!all_moved(receive.transfer)) return false;
  if (remote_ != nullptr) {
    remote_->end(receive);
  } else {
    time_transfer(receive);
  }
  if (receive.transfer.on_device) {
    trace_received_bytes(receive, trace::Mover::kDevice, receive.transfer.total, receive.transfer.began);
    devices_.end(receive);
  }
  release_claim(receive.transfer.claim);
  moving_.remove(receive);
  receive.finish();
  return true;
}

// In a stream, each transfer is timed from the end of the one before.
void Receiver::time_transfer(Request& receive) {
  if (timed_since_ == 0 && moving_.after(receive) == nullptr) return;
  const os::Nanoseconds now = os::now();
  const Transfer& transfer = receive.transfer;
  if (timed_since_ != 0 && &receive == moving_.front() && transfer.remote_address != 0 &&
      transfer.total > kEagerLimit && channel_.shared().port().is_waiting()) {
    chooser_.record({transfer.total, channel_.sharing_is_dear(), channel_.can_access_peer()}, transfer.method,
                    now - timed_since_, transfer.read < transfer.total / 4 * 3);
  }
  timed_since_ = channel_.shared().port().is_waiting() && channel_.peer_is_waiting() ? now : 0;
}

Request& Receiver::receive_named(std::uint32_t index) {
  Request* receive = requests_.find(index);
  invariant(receive != nullptr && receive->is(Request::State::kMoving), "a peer names a receive that it has matched");
  return *receive;
}

}  // namespace baton::message

// From a receive's start to its match. receiver_transfer.cpp moves the data.
#include "message/receiver.hpp"

#include "os/settings.hpp"

namespace baton::message {
namespace {

using Type = os::Setting::Type;

// Beside a message this long an offer costs under 1%, so one is worth making even if few are used.
constexpr std::size_t kAlwaysWorthOffering = 256 << 10;

os::Setting speculation("BATON_SPECULATION", Type::kSwitch, "on",
                        "Offer a large nonblocking receive's buffer to its sender before the message is sent.");
os::Setting unexpected_budget("BATON_UNEXPECTED_BUDGET", Type::kNumber, "64M",
                              "Bytes of unreceived messages that a rank holds before it makes their senders wait.");

os::Counter offers_made("offers_made", "Receive buffers offered ahead of their messages.");
os::Counter offers_used("offers_used", "Offers that let the sender start before the receiver had seen the message.");
os::Counter throttles("throttles", "Times that a sender was told to send envelopes only.");

}  // namespace

bool Receiver::match_unexpected(Request& receive) {
  OwnedArrival arrival;
  {
    const os::Hold hold(mailroom_.lock);
    arrival = mailroom_.unexpected.take(receive.label);
  }
  if (arrival) begin(receive, arrival->envelope);
  return arrival != nullptr;
}

bool Receiver::post_and_offer(Request& receive) {
  if (unexpected_count_ != 0 && match_unexpected(receive)) return true;
  // In this order: a wildcard that another thread posts meanwhile is then either seen as a rival or ranked later.
  receive.wildcards_before = mailroom_.wildcards_ever_posted();
  std::optional<Offer> offer = may_offer(receive) ? offerer_.offer(receive) : std::nullopt;
  posted_.add(receive);
  if (!offer) return false;
  receive.transfer.number = offer->serial;
  if (remote_ != nullptr) {
    const RemoteMover::RemoteBuffer target = remote_->begin_offer(receive);
    offer->destination = {receive.buffer.bytes, target.address, receive.index, CopyMethod::kCached, target.key};
  } else {
    offer->destination = destination_for(receive, receive.buffer.bytes, true);
  }
  outbox_.post({kOffer, offer->tag, offer->context}, std::as_bytes(std::span(&*offer, 1)).first(kOfferPayload));
  offers_made.add();
  return true;
}

// The sender must be able to repeat the matching, so it must know of every earlier receive that could compete.
bool Receiver::may_offer(const Request& receive) {
  const bool reachable = receive.buffer.contiguous() || receive.buffer.kind == memory::Kind::kDevice;
  if (!speculation.on() || !reachable || !backoff_.allows(receive.label.tag) ||
      posted_.has_unoffered_rival(receive.label, offerer_.open_count())) {
    return false;
  }
  if (!mailroom_.has_wildcards()) return true;
  const os::Hold hold(mailroom_.lock);
  return !mailroom_.has_wildcard_rival(receive.label);
}

Receiver::Taken Receiver::take_other_envelope(const transport::Packet& packet, Request* named, bool only_expected) {
  Envelope envelope{{packet.header.context, packet.header.tag, peer_},
                    static_cast<PacketType>(packet.header.type),
                    packet.payload,
                    nullptr,
                    offerer_.seen()};
  if (envelope.type == kAnnounce) {
    const std::uint32_t claim = read_body<Announce>(packet.payload).claim;
    if (claim != transport::shm::kNoClaim) envelope.claim = &channel_.shared().claim_of_peer(claim);
  }

  Request* receive = named;
  const auto settle = [&] {
    if (envelope.settle()) {
      remove_matched(*receive, envelope);
    } else {
      envelope.release();
      receive = nullptr;
    }
  };
  if (named != nullptr && !mailroom_.has_wildcards()) {
    settle();
  } else {
    const os::Hold hold(mailroom_.lock);
    receive = earlier(named, mailroom_.first_wildcard_for(envelope.label));
    if (receive != nullptr) {
      settle();
    } else if (only_expected) {
      return Taken::kNo;
    } else if (!take_in_buffered(envelope)) {
      mailroom_.unexpected.add(envelope, unexpected_count_);
    }
  }
  offerer_.count_envelope();
  if (receive != nullptr) begin(*receive, envelope);
  if (receive == nullptr) enforce_budget();
  return receive != nullptr ? Taken::kMatched : Taken::kPutAside;
}

// Does for the sender what its blocks could not, so that its send finishes with no receive posted.
bool Receiver::take_in_buffered(const Envelope& envelope) {
  if (envelope.type != kAnnounce) return false;
  const auto announce = read_body<Announce>(envelope.payload);
  if (announce.buffered == 0 || throttling_ || !channel_.can_access_peer()) return false;
  std::vector<std::byte> data(announce.size);
  if (!channel_.shared().cross_memory().read(announce.address, data)) return false;
  if (envelope.settle()) {
    mailroom_.unexpected.add({envelope.label, kEager, data, nullptr, envelope.number}, unexpected_count_);
    outbox_.post_accept(announce.send);
  }
  envelope.release();
  return true;
}

void Receiver::remove_matched(Request& receive, Envelope& envelope) {
  if (receive.label.peer == kAnyPeer) return mailroom_.remove_wildcard(receive);
  posted_.remove(receive);
  const bool offered = receive.offer_slot != Request::kNotOffered;
  if (offered && remote_ != nullptr) {
    envelope.met_offer = !envelope.is_whole();
    if (!envelope.met_offer) remote_->end(receive);
  }
  const bool used = offered && envelope.paired();
  const bool worth_it = used || envelope.outcome().bytes >= kAlwaysWorthOffering;
  if (offered || worth_it) backoff_.note(receive.label.tag, worth_it);
  if (offered) offerer_.spend(receive);
  if (offered) trace_offer(receive, used);
  if (used) offers_used.add();
}

void Receiver::enforce_budget() {
  const auto budget = static_cast<std::size_t>(unexpected_budget.number());
  const bool over = mailroom_.unexpected.bytes() > (throttling_ ? budget / 2 : budget);
  if (over == throttling_) return;
  throttling_ = over;
  outbox_.post(over ? kThrottle : kResume);
  if (over) throttles.add();
}

void Receiver::begin(Request& receive, const Envelope& envelope) {
  if (throttling_) enforce_budget();
  receive.outcome.peer = peer_;
  receive.outcome.tag = envelope.label.tag;
  receive.outcome.number = envelope.number;
  if (envelope.type == kEager) return finish_whole(receive, envelope.payload);
  const auto announce = read_body<Announce>(envelope.payload);
  if (!envelope.is_whole()) return begin_transfer(receive, envelope, announce);
  if (!envelope.paired()) outbox_.post_accept(announce.send);
  envelope.release();
  finish_whole(receive, envelope.payload.subspan(sizeof announce));
}

void Receiver::cancel(Request& receive) {
  if (!receive.is(Request::State::kPosted)) return;
  if (receive.offer_slot != Request::kNotOffered) {
    const std::int32_t slot = receive.offer_slot;
    if (!(remote_ != nullptr ? offerer_.withdraw(receive) : offerer_.cancel(receive))) return;
    backoff_.note(receive.label.tag, false);
    outbox_.post({kWithdraw, slot});
    if (remote_ != nullptr) return;
  }
  finish_cancelled(receive);
}

void Receiver::finish_cancelled(Request& receive) {
  if (remote_ != nullptr) remote_->end(receive);
  posted_.remove(receive);
  receive.outcome.cancelled = true;
  receive.finish();
}

void Receiver::take(const transport::Packet& packet) {
  switch (packet.header.type) {
    case kReset:
      return take_reset(packet.header.tag);
    case kWithdrawn:
      if (Request* receive = offerer_.withdrawn(packet.header.tag)) finish_cancelled(*receive);
      return;
    case kRevoke:
      return take_revoke(packet);
    default:
      return take_data(packet);
  }
}

void Receiver::take_reset(std::uint32_t first_ignored) {
  offerer_.reset([&](Request& receive, bool withdrawing) {
    if (withdrawing) return finish_cancelled(receive);
    if (remote_ != nullptr) remote_->end(receive);
  });
  // These were left to a sender that, it turns out, never looked at their offers.
  for (Request* receive = moving_.front(); receive != nullptr; receive = moving_.after(*receive)) {
    Transfer& transfer = receive->transfer;
    if (!transfer.paired || static_cast<std::int32_t>(transfer.number - first_ignored) < 0) continue;
    transfer.paired = false;
    fetch(*receive);
  }
}

// If the envelope has been matched, the send goes on as if nobody had asked.
void Receiver::take_revoke(const transport::Packet& packet) {
  const auto send = read_body<std::uint32_t>(packet.payload);
  const os::Hold hold(mailroom_.lock);
  if (mailroom_.unexpected.revoke({packet.header.context, packet.header.tag, peer_}, send)) {
    outbox_.post({kRevoked, static_cast<std::int32_t>(send)});
  }
}

}  // namespace baton::message

// Starting, cancelling and releasing requests, off the shortcuts that engine.hpp takes.
#include <algorithm>

#include "message/engine.hpp"

namespace baton::message {

void Engine::note_work(Peer& peer) {
  peer.note_work();
  wake_other_threads();
}

Request* Engine::start_send(Label label, datatype::Buffer buffer, SendMode mode) {
  Request* request = post_send(label, buffer, mode);
  expect_background_work(label.peer, buffer.bytes);
  return request;
}

Request* Engine::post_send(const Label& label, const datatype::Buffer& buffer, SendMode mode) {
  const os::Section section;
  Peer& to = peer(label);
  Request& request = new_request(label, buffer);
  request.mode = mode;
  const os::Hold hold(to.lock);
  to.catch_up_for_devices(buffer);
  if (to.channel.remote() && buffer.bytes > kEagerLimit) catch_up_remotely(to);
  // A rank that only sends must still hear kThrottle and kResume.
  const bool may_be_eager = buffer.bytes <= transport::shm::Channel::kLargestPayload;
  if ((to.shortcuts_taken++ == 0 || to.sender.throttled()) && may_be_eager) to.read_packets();
  to.sender.start(request);
  note_work(to);
  return &request;
}

Request* Engine::start_other_receive(Label label, datatype::Buffer buffer) {
  Request* request = post_receive(label, buffer, true);
  expect_background_work(label.peer, buffer.bytes);
  return request;
}

Request* Engine::post_receive(const Label& label, const datatype::Buffer& buffer, bool may_offer) {
  const os::Section section;
  if (label.peer == kAnyPeer) {
    Request& request = new_request(label, buffer);
    OwnedArrival arrival;
    {
      const os::Hold hold(mailroom_.lock);
      arrival = mailroom_.unexpected.take(label);
      if (!arrival) mailroom_.add_wildcard(request);
    }
    if (arrival) begin_receive(request, arrival->envelope);
    return &request;
  }
  Peer& from = peer(label);
  Request& request = new_request(label, buffer);
  const os::Hold hold(from.lock);
  from.catch_up_for_devices(buffer);
  if (from.channel.remote() && may_offer) catch_up_remotely(from);
  if (may_offer) {
    // An envelope that is already in the channel crosses the offer. With no offer, it has to be answered from here.
    if (!from.receiver.post_and_offer(request)) from.read_packets();
  } else {
    from.receiver.post(request);
  }
  note_work(from);
  return &request;
}

void Engine::begin_receive(Request& request, const Envelope& envelope) {
  Peer& from = peer(envelope.label);
  const os::Hold hold(from.lock);
  from.receiver.begin(request, envelope);
  note_work(from);
}

Request* Engine::start_receive(OwnedArrival arrival, const datatype::Buffer& buffer) {
  const os::Section section;
  Request& request = new_request(arrival->envelope.label, buffer);
  begin_receive(request, arrival->envelope);
  return &request;
}

void Engine::send_and_wait(Label label, datatype::Buffer buffer, SendMode mode) {
  const Presence presence(*this);
  await_outcome(post_send(label, buffer, mode));
}

Outcome Engine::receive_and_wait(Label label, datatype::Buffer buffer) {
  const Presence presence(*this);
  return await_outcome(post_receive(label, buffer, false));
}

Outcome Engine::await_outcome(Request* request) {
  wait(*request);
  const Outcome outcome = request->outcome;
  const std::exception_ptr failure = outcome.error == Cause::kNone ? nullptr : request->failure;
  release(request);
  if (failure) std::rethrow_exception(failure);
  return outcome;
}

std::optional<Outcome> Engine::probe(const Label& label) {
  const os::Guard guard(mailroom_.lock);
  const Arrival* arrival = mailroom_.unexpected.find(label);
  if (arrival == nullptr) return std::nullopt;
  trace_probe(label.context, arrival->envelope.outcome());
  return arrival->envelope.outcome();
}

OwnedArrival Engine::take(const Label& label) {
  const os::Guard guard(mailroom_.lock);
  OwnedArrival arrival = mailroom_.unexpected.take(label);
  if (arrival) trace_probe(label.context, arrival->envelope.outcome());
  return arrival;
}

Request* Engine::start_external() {
  const os::Section section;
  Request& request = new_request({0, kAnyTag, kAnyPeer}, {});
  request.become(Request::State::kMoving);
  return &request;
}

void Engine::finish_external(Request& request) {
  request.finish();
  wake(self());  // the caller may be a thread that the engine has never seen
}

void Engine::cancel(Request& request) {
  const os::Section section;
  if (request.label.peer == kAnyPeer) {
    const os::Hold hold(mailroom_.lock);
    if (!request.is(Request::State::kPosted)) return;
    mailroom_.remove_wildcard(request);
    request.outcome.cancelled = true;
    return finish_external(request);
  }
  Peer& other = peer(request.label);
  const os::Hold hold(other.lock);
  if (request.is(Request::State::kPosted)) {
    other.receiver.cancel(request);
  } else {
    other.sender.cancel(request);
  }
  note_work(other);
}

// Abandoned requests are looked over each time their number doubles, and when progress tidies up.
void Engine::abandon(Request& request) {
  {
    const os::Guard guard(lock_);
    abandoned_.push_back(&request);
    if (abandoned_.size() < release_abandoned_at_) return;
  }
  release_abandoned();
}

void Engine::release_abandoned() {
  std::vector<Request*> finished;
  {
    const os::Guard guard(lock_);
    const auto first = std::partition(abandoned_.begin(), abandoned_.end(), [](Request* one) { return !one->done(); });
    finished.assign(first, abandoned_.end());
    abandoned_.erase(first, abandoned_.end());
    release_abandoned_at_ = 2 * abandoned_.size() + 16;
  }
  for (Request* request : finished) release(request);  // with no lock held: their owners may call the engine
}

}  // namespace baton::message

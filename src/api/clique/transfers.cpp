#include "api/clique/transfers.hpp"

#include <algorithm>
#include <utility>

#include "message/engine.hpp"

namespace baton::clique {
namespace {

using message::Request;

bool is_send(const Transfer& transfer) { return transfer.direction == Transfer::Direction::kSend; }

void explain(message::Awaited& awaited, const Request& request) {
  if (!request.is(Request::State::kMoving)) return awaited.add(request);
  if (request.outcome.peer != message::kAnyPeer) awaited.add_peers({&request.outcome.peer, 1}, "to finish a transfer");
}

// Releases a finished request, and returns the other side's PeerId.
message::PeerId land(message::Engine& engine, Request* request, const Transfer& transfer) {
  const message::Outcome outcome = request->outcome;
  const std::exception_ptr failure = outcome.error == Cause::kNone ? nullptr : request->failure;
  engine.release(request);
  if (failure) std::rethrow_exception(failure);
  const std::size_t room = transfer.buffer.bytes;
  if (outcome.error == Cause::kTruncated) {
    fail(outcome.error, "rank {} sent more than the {} bytes expected", outcome.peer, room);
  }
  if (outcome.error != Cause::kNone) {
    fail(outcome.error, "the transfer with rank {} failed: {}", outcome.peer, describe(outcome.error));
  }
  if (!is_send(transfer) && outcome.bytes != room) {
    fail(Cause::kMismatch, "rank {} sent {} bytes where {} were expected", outcome.peer, outcome.bytes, room);
  }
  return outcome.peer;
}

}  // namespace

// One started transfer. It is a duty of its rank until it is seen to be over. Any number of threads may wait for it.
class Transfers::Flight final : public Work {
 public:
  // With no request, the transfer has finished already.
  Flight(const Transfers& owner, const collective::Name& name, const Transfer& transfer, os::Nanoseconds timeout,
         Request* request)
      : warden_(owner.warden_),
        group_(&owner.communicator_.local()),
        name_(name),
        transfer_(transfer),
        timeout_(timeout),
        fate_(request != nullptr ? Fate::kPending : Fate::kLanded),
        request_(request),
        is_duty_(request != nullptr) {
    if (is_duty_) warden_->count_duties(1);
  }
  Flight(const Flight&) = delete;
  Flight& operator=(const Flight&) = delete;
  ~Flight() override {
    if (request_ == nullptr || warden_->has_failed() || warden_->is_in_forked_child()) return;
    const trace::Acting acting(warden_->participant(), trace::Acting::kInBackground);
    warden_->engine().release(request_);
  }

  bool test() override {
    return settle([&](message::Engine& engine) { engine.test([&] { return is_done(); }); });
  }

  bool wait(os::Nanoseconds limit) override {
    return settle([&](message::Engine& engine) { await(engine, limit); });
  }

  [[nodiscard]] int source() const override { return source_; }

  bool is_over() {
    const std::lock_guard lock(mutex_);
    if (request_ != nullptr && request_->done()) end_duty();
    return !is_duty_;
  }

  void cancel_if_unmatched() {
    if (is_done()) return;
    warden_->visit(nullptr, Warden::kLongestFarewell, [&] {
      message::Engine& engine = warden_->engine();
      {
        const std::lock_guard lock(mutex_);
        if (request_ == nullptr || !request_->is(Request::State::kPosted)) return;
        engine.cancel(*request_);
      }
      await(engine, kForEver);
      land_if_done(engine);
      engine.wake(engine.self());
    });
  }

 private:
  // After a failure it stays kPending, and no visit gets into the group again.
  enum class Fate : std::uint8_t { kPending, kLanded, kCancelled };

  bool settle(auto make_progress) {
    if (fate_ == Fate::kPending) {
      call_site = site_;
      warden_->visit(&name_, timeout_, [&] {
        make_progress(warden_->engine());
        land_if_done(warden_->engine());
      });
    }
    const Fate fate = fate_;
    if (fate == Fate::kCancelled) fail(Cause::kPeerFailed, "the group was left before a message came");
    return fate == Fate::kLanded;
  }

  bool is_done() {
    const std::lock_guard lock(mutex_);
    return request_ == nullptr || request_->done();
  }

  void await(message::Engine& engine, os::Nanoseconds limit) {
    const os::Nanoseconds since = limit == kForEver ? 0 : os::now();
    engine.wait_until([&] { return is_done() || (limit != kForEver && os::now() - since > limit); },
                      [&](message::Awaited& awaited) {
                        const std::lock_guard lock(mutex_);
                        if (request_ != nullptr) explain(awaited, *request_);
                      });
  }

  void land_if_done(message::Engine& engine) {
    const std::lock_guard lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    if (request_ == nullptr || !request_->done()) return;
    end_duty();
    Request* const request = std::exchange(request_, nullptr);
    if (request->outcome.cancelled) {
      engine.release(request);
      fate_ = Fate::kCancelled;
      return;
    }
    try {
      source_ = group_->rank_of(land(engine, request, transfer_));
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
    fate_ = Fate::kLanded;
  }

  void end_duty() {
    if (std::exchange(is_duty_, false)) warden_->count_duties(-1);
  }

  std::shared_ptr<Warden> warden_;
  communicator::GroupRef group_;
  collective::Name name_;
  const void* site_ = call_site;
  Transfer transfer_;
  os::Nanoseconds timeout_;
  std::atomic<int> source_{kAnyRank};
  std::atomic<Fate> fate_;

  std::mutex mutex_;  // for the rest. Never held during a wait, which may itself wait for all other visitors to go.
  Request* request_;
  bool is_duty_;
  std::exception_ptr failure_;  // for the threads that were visiting when one of them found it
};

Transfers::Transfers(std::shared_ptr<Warden> warden, const communicator::Communicator& communicator)
    : warden_(std::move(warden)), communicator_(communicator) {}

Transfers::~Transfers() = default;

void Transfers::check(const collective::Name& name, const Transfer& transfer) const {
  const int size = communicator_.size();
  if ((transfer.peer < 0 || transfer.peer >= size) && (is_send(transfer) || transfer.peer != kAnyRank)) {
    fail(Cause::kArgument, "{}: the peer is {}, but the group has {} ranks", name.text.data(), transfer.peer, size);
  }
  if (transfer.tag < 0)
    fail(Cause::kArgument, "{}: the tag is {}, but may not be negative", name.text.data(), transfer.tag);
}

// Null for a send that has gone at once.
Request* Transfers::post(const Transfer& transfer) const {
  message::Engine& engine = warden_->engine();
  const message::Label label{communicator_.context(), transfer.tag,
                             transfer.peer == kAnyRank ? message::kAnyPeer : communicator_.peer(transfer.peer)};
  if (!is_send(transfer)) return engine.start_receive(label, transfer.buffer);
  return engine.try_send(label, transfer.buffer) ? nullptr : engine.start_send(label, transfer.buffer);
}

void Transfers::run(const collective::Name& name, std::span<const Transfer> transfers, os::Nanoseconds timeout) {
  for (const Transfer& transfer : transfers) check(name, transfer);
  std::vector<Request*> requests;
  requests.reserve(transfers.size());
  warden_->visit(&name, timeout, [&] {
    message::Engine& engine = warden_->engine();
    warden_->count_duties(1);  // for good if this throws, and the group has then failed
    for (const Transfer& transfer : transfers) requests.push_back(post(transfer));
    for (std::size_t index = 0; index < requests.size(); ++index) {
      if (requests[index] == nullptr) continue;
      const auto explain_rest = [&](message::Awaited& awaited) {
        for (const Request* request : std::span(requests).subspan(index)) {
          if (request != nullptr) explain(awaited, *request);
        }
      };
      engine.wait_until([&] { return requests[index]->done(); }, explain_rest);
      land(engine, requests[index], transfers[index]);
    }
    warden_->count_duties(-1);
  });
}

Transfers::Started Transfers::start(const collective::Name& name, const Transfer& transfer, os::Nanoseconds timeout) {
  check(name, transfer);
  Started started;
  warden_->visit(&name, timeout, [&] {
    const auto flight = os::make_ref<Flight>(*this, name, transfer, timeout, post(transfer));
    started = {flight, !flight->is_over()};
    if (!started.needs_progress) return;
    const std::lock_guard lock(mutex_);
    flights_.push_back(flight);
  });
  return started;
}

bool Transfers::forget_finished() {
  const std::lock_guard lock(mutex_);
  std::erase_if(flights_, [](const os::Ref<Flight>& flight) { return flight->is_over(); });
  return !flights_.empty();
}

bool Transfers::wind_up() noexcept {
  try {
    for (const os::Ref<Flight>& flight : flights_) flight->cancel_if_unmatched();
  } catch (const std::exception&) {
    return false;
  }
  return !forget_finished();
}

message::Step Transfers::advance() noexcept {
  message::Step step = message::Step::kFinished;
  try {
    if (forget_finished()) warden_->visit(nullptr, kForEver, [&] { step = warden_->engine().help(); });
  } catch (const std::exception&) {
    // The group has failed, as whoever waits will hear.
  }
  return step;
}

}  // namespace baton::clique

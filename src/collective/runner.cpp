#include "collective/runner.hpp"

#include <algorithm>

#include "message/engine.hpp"

namespace baton::collective {

Runner::Runner(Team& team, const Ticket& ticket, std::pmr::memory_resource* memory)
    : team_(team), ticket_(ticket), watch_(team, ticket.number, team.engine().crowded()), flights_(memory) {
  flights_.reserve(4);
}

void Runner::begin(const Schedule& schedule) {
  next_ = schedule.steps().data();
  end_ = next_ + schedule.steps().size();
  given_up_ = false;
  error_.reset();
}

void Runner::perform(const Step& step) {
  message::Engine& engine = team_.engine();
  const message::Label label{team_.context(), ticket_.tag, step.peer};
  switch (step.type) {
    case Step::Type::kSend:
      if (!engine.try_send(label, step.buffer)) flights_.push_back({engine.start_send(label, step.buffer), &step});
      return;
    case Step::Type::kReceive:
      return flights_.push_back({engine.start_receive(label, step.buffer), &step});
    case Step::Type::kCopy:
      return datatype::copy(step.left, step.buffer, step.left.bytes);
    case Step::Type::kReduce:
      return combine(*ticket_.reduction, step.buffer, step.left, step.right);
    case Step::Type::kWait:
      return;
  }
}

// Returns whether none is left.
bool Runner::land_flights() {
  for (; !flights_.empty(); flights_.pop_back()) {
    const Flight& flight = flights_.back();
    if (!flight.request->done()) return false;
    const message::Outcome& outcome = flight.request->outcome;
    const bool is_short = flight.step->type == Step::Type::kReceive && outcome.bytes != flight.step->buffer.bytes;
    if (outcome.error != Cause::kNone || (is_short && !ticket_.varying)) [[unlikely]] {
      note_bad_landing(flight);
    }
    team_.engine().release(flight.request);
  }
  return true;
}

void Runner::note_bad_landing(const Flight& flight) {
  if (error_) return;
  const message::Outcome& outcome = flight.request->outcome;
  const message::PeerId peer = flight.step->peer;
  const std::size_t expected = flight.step->buffer.bytes;
  if (const std::optional<Error> mismatch = find_mismatch(team_, ticket_.number, peer)) {
    note(*mismatch);
  } else if (outcome.error == Cause::kTruncated) {
    note({Cause::kTruncated, fmt::format("{} sent more than the {} bytes that rank {} expects", team_.describe(peer),
                                         expected, team_.rank())});
  } else if (outcome.error == Cause::kNone) {
    note({Cause::kMismatch, fmt::format("{} sent {} bytes where rank {} expects {}", team_.describe(peer),
                                        outcome.bytes, team_.rank(), expected)});
  } else {
    note(
        {outcome.error, fmt::format("the exchange with {} failed: {}", team_.describe(peer), describe(outcome.error))});
  }
}

void Runner::note(const Error& error) {
  if (!error_) error_ = error;
}

void Runner::give_up(const Error& error) {
  note(error);
  given_up_ = true;
  next_ = end_;
  for (const Flight& flight : flights_) team_.engine().cancel(*flight.request);
}

bool Runner::may_go_on() {
  if (land_flights()) return true;
  if (given_up_) return false;
  if (const std::optional<Error> mismatch = watch_.poll()) give_up(*mismatch);
  return given_up_ && land_flights();
}

message::Step Runner::advance(message::Effort effort) noexcept {
  const Step* const first = next_;
  const auto stop = [&](message::Step if_idle) { return next_ == first ? if_idle : message::Step::kProgressed; };
  try {
    while (next_ != end_) {
      if (next_->type == Step::Type::kWait && !may_go_on()) return stop(message::Step::kIdle);
      if (given_up_) break;
      const bool upcall = next_->type == Step::Type::kReduce && ticket_.reduction->kernel == nullptr;
      if (upcall && effort == message::Effort::kHelper) return stop(message::Step::kIdle);
      perform(*next_++);
    }
  } catch (const Error& error) {
    give_up(error);
  } catch (const std::bad_alloc&) {
    give_up({Cause::kNoMemory, "out of memory"});
  }
  return land_flights() ? message::Step::kFinished : stop(message::Step::kIdle);
}

bool Runner::is_nearly_done() const {
  return std::all_of(next_, end_, [](const Step& step) {
    return step.type != Step::Type::kSend && step.type != Step::Type::kReceive &&
           step.buffer.bytes <= message::kEagerLimit;
  });
}

void Runner::finish() {
  while (advance(message::Effort::kWait) != message::Step::kFinished) {
    team_.engine().wait_until([&] { return may_go_on(); });
  }
  if (error_) throw Error(*error_);
}

}  // namespace baton::collective

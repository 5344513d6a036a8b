#include "collective/runner.hpp"

#include <algorithm>
#include <utility>

#include "message/engine.hpp"

namespace baton::collective {

Runner::Runner(Team& team, const Ticket& ticket)
    : team_(team), ticket_(ticket), watch_(team, ticket.number, team.engine().crowded()) {}

[[gnu::always_inline]] inline void Runner::check_landing(const Step& step, const message::Outcome& outcome) {
  const bool is_short = step.type == Step::Type::kReceive && outcome.bytes != step.buffer.bytes;
  if (outcome.error != Cause::kNone || (is_short && !ticket_.varying)) [[unlikely]] {
    note_bad_landing(step, outcome);
  }
}

// A blocking call that has nothing else to start may take its message straight from the channel.
[[gnu::always_inline]] inline void Runner::receive(Step& step, const message::Label& label) {
  message::Engine& engine = team_.engine();
  message::Outcome outcome;
  if (blocking_ && next_ != end_ && next_->type == Step::Type::kWait &&
      engine.try_receive(label, step.buffer, outcome)) {
    return check_landing(step, outcome);
  }
  step.flight = engine.start_receive(label, step.buffer);
}

[[gnu::always_inline]] inline void Runner::perform(Step& step) {
  message::Engine& engine = team_.engine();
  const message::Label& label = step.label;
  switch (step.type) {
    case Step::Type::kSend:
      if (!engine.try_send(label, step.buffer)) step.flight = engine.start_send(label, step.buffer);
      return;
    case Step::Type::kReceive:
      return receive(step, label);
    case Step::Type::kCopy:
      return datatype::copy(step.left, step.buffer, step.left.bytes);
    case Step::Type::kReduce:
      return combine(*ticket_.reduction, step.buffer, step.left, step.right);
    case Step::Type::kWait:
      return;
  }
}

// Returns whether none is left.
[[gnu::always_inline]] inline bool Runner::land_flights() {
  for (; landed_ != next_; ++landed_) {
    if (landed_->flight == nullptr) continue;
    if (!landed_->flight->done()) return false;
    check_landing(*landed_, landed_->flight->outcome);
    team_.engine().release(std::exchange(landed_->flight, nullptr));
  }
  return true;
}

void Runner::note_bad_landing(const Step& step, const message::Outcome& outcome) {
  if (error_) return;
  const message::PeerId peer = step.label.peer;
  const std::size_t expected = step.buffer.bytes;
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
  end_ = next_;
  for (const Step& step : std::span(landed_, next_)) {
    if (step.flight != nullptr) team_.engine().cancel(*step.flight);
  }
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

// Journals say best who is late, but ranks on other nodes have none here.
void Runner::explain(message::Awaited& awaited) const {
  add_latecomers(awaited, team_, ticket_.number);
  if (!awaited.peers().empty()) return;
  for (const Step& step : std::span(landed_, next_)) {
    if (step.flight != nullptr && !step.flight->done()) awaited.add_peers({&step.label.peer, 1}, "to do its part");
  }
}

void Runner::finish() {
  blocking_ = true;
  while (advance(message::Effort::kWait) != message::Step::kFinished) {
    team_.engine().wait_until([&] { return may_go_on(); }, [&](message::Awaited& awaited) { explain(awaited); });
  }
  if (error_) throw Error(*error_);
}

}  // namespace baton::collective

#pragma once

#include <cstdint>
#include <optional>

#include "collective/node/watch.hpp"
#include "collective/schedule.hpp"
#include "collective/team.hpp"
#include "message/progress.hpp"
#include "message/request.hpp"

namespace baton::collective {

// What a schedule needs of its call in order to run.
struct Ticket {
  std::uint64_t number = 0;  // of the call, among its team's
  std::int32_t tag = 0;
  bool varying = false;  // a message may be shorter than its buffer
  const Reduction* reduction = nullptr;
};

// A tag holds the call's number, so that calls in flight stay apart; its Form; and a byte that tells what it does.
constexpr std::int32_t tag_of(std::uint64_t number, std::uint32_t form, std::uint32_t digest) {
  return static_cast<std::int32_t>(number % (1 << 21) << 10 | form << 8 | digest);
}
// The form of exchanges that this layer makes for itself, and their digests.
inline constexpr std::uint32_t kErrand = 3;
inline constexpr std::uint32_t kAskingForBoard = 0;
inline constexpr std::uint32_t kAgreeing = 1;

// Carries out schedules over the engine, one at a time.
//
// After a message of the wrong length it goes on, so that other ranks are not left waiting. After a mismatch or a
// failed step it cancels what is in flight. Either way it finishes, with error() set, and no longer uses any buffer.
class Runner {
 public:
  Runner(Team& team, const Ticket& ticket);

  // No other runner may be using the schedule.
  void begin(Schedule& schedule) {
    next_ = landed_ = schedule.steps().data();
    end_ = next_ + schedule.steps().size();
    // Labels are written before the first send. Read back just after one, they would wait for its store to leave.
    for (Step& step : schedule.steps()) step.label = {team_.context(), ticket_.tag, step.peer};
    given_up_ = false;
    error_.reset();
  }
  // Runs steps until it must wait.
  message::Step advance(message::Effort effort) noexcept;
  // Runs all that remain, and throws the error if there is one.
  void finish();

  // Whether all messages have started, and what remains is too little to be worth doing in the background.
  [[nodiscard]] bool is_nearly_done() const;

  [[nodiscard]] const std::optional<Error>& error() const { return error_; }
  // Keeps the first.
  void note(const Error& error);

 private:
  void perform(Step& step);
  void receive(Step& step, const message::Label& label);
  bool land_flights();
  bool may_go_on();
  void explain(message::Awaited& awaited) const;
  void check_landing(const Step& step, const message::Outcome& outcome);
  void note_bad_landing(const Step& step, const message::Outcome& outcome);
  void give_up(const Error& error);

  Team& team_;
  Ticket ticket_;
  Watch watch_;
  Step* landed_ = nullptr;  // no step before this is in flight
  Step* next_ = nullptr;
  Step* end_ = nullptr;
  bool blocking_ = false;
  bool given_up_ = false;
  std::optional<Error> error_;
};

}  // namespace baton::collective

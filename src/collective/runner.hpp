#pragma once

#include <cstdint>
#include <optional>
#include <vector>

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

// Carries out schedules over the engine, one at a time.
//
// After a message of the wrong length it goes on, so that other ranks are not left waiting. After a mismatch or a
// failed step it cancels what is in flight. Either way it finishes, with error() set, and no longer uses any buffer.
class Runner {
 public:
  Runner(Team& team, const Ticket& ticket, std::pmr::memory_resource* memory);

  void begin(const Schedule& schedule);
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
  struct Flight {
    message::Request* request;
    const Step* step;
  };

  void perform(const Step& step);
  bool land_flights();
  bool may_go_on();
  void note_bad_landing(const Flight& flight);
  void give_up(const Error& error);

  Team& team_;
  Ticket ticket_;
  Watch watch_;
  const Step* next_ = nullptr;
  const Step* end_ = nullptr;
  std::pmr::vector<Flight> flights_;
  bool given_up_ = false;
  std::optional<Error> error_;
};

}  // namespace baton::collective

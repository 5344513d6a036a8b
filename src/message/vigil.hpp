// What a rank does during a long sleep: it says on its sheet of the bulletin what it waits for, and looks for a reason
// why the wait can never end. Nothing here runs until a sleep has lasted one round.
//
// A deadlock is certain when every rank is seen asleep and free of doubt, and is later seen in the same sleep with two
// more rounds done. Each has then looked for work, and found none, after the last of them lay down. For one to wake,
// another would have to do something first.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "message/awaited.hpp"
#include "message/progress.hpp"
#include "os/clock.hpp"

namespace baton::bootstrap {
struct Job;
struct WaitReport;
}  // namespace baton::bootstrap

namespace baton::message {

// Who, beyond the ranks that share this one's memory, can send to it.
enum class Reach : std::uint8_t { kOwnNode, kNetwork, kOtherJobs };

// Fills in what a wait is for, and whom.
void describe_wait(const Explain& explain, bootstrap::WaitReport& report);

// Lasts for one sleep, on the thread that sleeps.
class Vigil {
 public:
  static constexpr os::Nanoseconds kRound = 200 * os::kMillisecond;

  Vigil(const bootstrap::Job& job, Reach reach, const Explain& explain, os::Nanoseconds since)
      : job_(job), reach_(reach), explain_(explain), since_(since), next_round_(since + kRound) {}
  Vigil(const Vigil&) = delete;
  Vigil& operator=(const Vigil&) = delete;
  ~Vigil();

  // Call after each look that did not end the sleep. It does not return if the job is beyond hope.
  void note(Step step);

 private:
  struct Sighting {
    std::uint64_t sleep = 0;  // 0 for a rank that has left the job and exited
    std::uint64_t rounds = 0;
  };

  void post();
  void look_for_the_dead();
  [[nodiscard]] std::vector<Sighting> sight_everyone() const;
  bool is_deadlock();

  const bootstrap::Job& job_;
  Reach reach_;
  const Explain& explain_;
  os::Nanoseconds since_;
  os::Nanoseconds next_round_;
  std::uint64_t rounds_ = 0;
  bool has_polled_ = false;  // in this round
  std::vector<Sighting> first_sighting_;
  int next_to_check_ = 0;
};

}  // namespace baton::message

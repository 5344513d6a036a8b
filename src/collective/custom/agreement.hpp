#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "collective/runner.hpp"
#include "collective/team.hpp"
#include "message/progress.hpp"

namespace baton::collective::custom {

// Finds out, in the background, whether all ranks of a team have the same algorithms. It counts as one of the team's
// calls, but matches none that a program can make, so a rank that does not take part is reported as one that disagrees.
class Agreement final : public message::Task {
 public:
  // `subject` is a literal, for the error.
  static os::Ref<Agreement> start(Team& team, const Name& name, std::uint64_t digest, const char* subject);
  Agreement(Team& team, const Name& name, std::uint64_t digest, const char* subject);

  [[nodiscard]] bool is_settled() const { return settled_.load(std::memory_order_acquire); }
  // Once it is settled: throws unless the ranks agree.
  void check() const;
  // Waits, and then checks.
  void require(Team& team) const;

 private:
  message::Step advance(message::Effort effort) override;

  os::Ref<Team> team_;  // until it is settled, since the team may keep this
  const char* subject_;
  int rank_;
  std::uint64_t number_;
  std::vector<std::uint64_t> digests_;
  Schedule schedule_;
  Runner runner_;
  std::atomic<bool> settled_{false};
};

}  // namespace baton::collective::custom

#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "collective/choice.hpp"
#include "collective/node/annex.hpp"
#include "collective/node/board.hpp"
#include "collective/recording.hpp"
#include "collective/shape.hpp"
#include "collective/team.hpp"

namespace baton::collective {

namespace custom {
class Proven;
class Repertoire;
}  // namespace custom

// How a problem is solved. The shared-memory paths fall back on the algorithm, which then gives the same bits.
struct Route {
  enum class Path : std::uint8_t { kMessages, kBoard, kStage, kSharedWork };

  Problem problem;
  bool blocking = false;
  Path path = Path::kMessages;
  const Algorithm* algorithm = nullptr;
  const custom::Proven* custom = nullptr;  // serves in place of the algorithm
  int root = 0;                            // matters only to a team with a repertoire
};

// Only the thread that makes the team's next call may change it, `agreed` apart.
struct TeamState {
  explicit TeamState(const Team& team);
  ~TeamState();

  [[nodiscard]] Crew crew(const Team& team, Schedule& schedule) const {
    return {schedule, team.peers(), team.rank(), shape, nodes ? &*nodes : nullptr};
  }
  std::span<Annex* const> member_annexes(const Team& team);

  Annex& annex;  // this process's
  Shape shape;   // of the local group
  std::uint64_t calls = 0;
  std::uint64_t persistent_calls = 0;
  std::atomic<std::uint64_t> agreed{0};  // calls up to this one have been compared with other ranks', and match
  bool unconfirmed = false;              // a call may have ended here without hearing from the ranks that it concerns

  std::unique_ptr<custom::Repertoire> repertoire;  // null unless the user has supplied algorithms

  bool asked_for_board = false;
  std::optional<Board> board;  // stays empty if rank 0 had no plot left
  // By pattern, the route of the latest call. A different problem replaces it.
  std::array<Route, kPatternCount> routes;
  Recordings recordings;
  std::optional<NodeMap> nodes;
  std::vector<Annex*> annexes;  // by rank, once they are needed
};

}  // namespace baton::collective

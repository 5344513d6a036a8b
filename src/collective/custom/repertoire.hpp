// The algorithms of a team that its user supplied.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "collective/custom/agreement.hpp"
#include "collective/custom/proven.hpp"

namespace baton::collective::custom {

class Repertoire {
 public:
  // Those named by BATON_COLLECTIVE_FILES that suit the team; null if none does. Throws for a file that is not sound.
  static std::unique_ptr<Repertoire> from_files(const Team& team);

  // The latest that serves it, or null.
  [[nodiscard]] const Proven* find(const Problem& problem, int root) const;
  void add(ProvenRef algorithm) { algorithms_.push_back(std::move(algorithm)); }

  // Whether all ranks read the same files is found out before the team's first call, and no call may send anything
  // until then. Call this before each: it gives what the call must wait for, or null.
  os::Ref<Agreement> doubt(Team& team);
  // Waits for that, and throws if they did not.
  void settle(Team& team);

 private:
  std::vector<ProvenRef> algorithms_;
  bool in_doubt_ = false;
  os::Ref<Agreement> agreement_;
};

// Proves the algorithm, and makes it serve the team's later calls. Every rank calls this. Unless all give the same
// sound algorithm, all throw.
void install(Team& team, const Name& name, std::string_view text);

}  // namespace baton::collective::custom

#pragma once

#include <algorithm>
#include <numeric>

#include "collective/trial.hpp"

namespace baton::collective {

// Some ranks of a world, which one thread drives in a seeded random order.
class Simulation {
 public:
  Simulation(testing::World& world, int ranks, bool shuffled, std::mt19937& random) : random_(random) {
    std::vector<message::PeerId> members(world.size());
    std::iota(members.begin(), members.end(), 0);
    std::shuffle(members.begin(), members.end(), random);
    members.resize(ranks);
    if (!shuffled) std::sort(members.begin(), members.end());
    teams_ = make_teams(world, members);
  }

  [[nodiscard]] const std::vector<os::Ref<Team>>& teams() const { return teams_; }

  void plan_all(const Trial& trial, Form form) {
    plans_.clear();
    for (const auto& team : teams_) plans_.push_back(plan(*team, trial.call(team->rank()), form));
  }

  // Ranks start at random times. Returns false if they never finish, or if `barrier` and one finishes too soon.
  bool run(bool barrier) {
    std::vector<message::Request*> requests(teams_.size());
    const auto is_done = [](const message::Request* request) { return request != nullptr && request->done(); };
    const os::Nanoseconds deadline = os::now() + 20 * os::kSecond;
    while (!std::all_of(requests.begin(), requests.end(), is_done)) {
      const std::size_t rank = random_() % teams_.size();
      if (requests[rank] == nullptr) requests[rank] = plans_[rank]->start();
      teams_[rank]->engine().poll();
      const bool early =
          barrier && is_done(requests[rank]) && std::count(requests.begin(), requests.end(), nullptr) > 0;
      if (early || os::now() > deadline) return false;
    }
    for (const auto& team : teams_) {
      team->engine().release(requests[team->rank()]);
      plans_[team->rank()]->check();
    }
    return true;
  }

 private:
  std::mt19937& random_;
  std::vector<os::Ref<Team>> teams_;
  std::vector<os::Ref<Plan>> plans_;
};

}  // namespace baton::collective

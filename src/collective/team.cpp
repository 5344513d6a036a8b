#include "collective/team.hpp"

#include <algorithm>
#include <utility>

#include "collective/custom/repertoire.hpp"
#include "collective/team_state.hpp"
#include "message/engine.hpp"
#include "trace/recorder.hpp"

namespace baton::collective {

Team::Team(message::Engine& engine, message::Context context, Members local, int rank, Members remote)
    : engine_(engine), context_(context), local_(std::move(local)), remote_(std::move(remote)), rank_(rank) {}

Team::~Team() = default;

std::string Team::describe(message::PeerId peer) const {
  const auto position = [&](std::span<const message::PeerId> group) {
    return std::find(group.begin(), group.end(), peer) - group.begin();
  };
  const bool local = position(peers()) < size();
  return local ? fmt::format("rank {}", position(peers())) : fmt::format("remote rank {}", position(remote_peers()));
}

TeamState& Team::make_state() { return *(state_ = std::make_unique<TeamState>(*this)); }

TeamState::TeamState(const Team& team)
    : annex(Annex::of(team.engine(), team.engine().self())),
      shape{team.size(), 1, team.size(), team.engine().crowded()},
      repertoire(custom::Repertoire::from_files(team)) {
  if (trace::on()) trace::describe_group(team.context(), team.rank(), team.peers(), team.remote_peers());
  const message::Engine& engine = team.engine();
  const int here = engine.node_of(engine.self());
  const auto is_here = [&](message::PeerId peer) { return engine.node_of(peer) == here; };
  if (std::all_of(team.peers().begin(), team.peers().end(), is_here)) return;

  // A job knows neither how crowded another is nor how it is divided, so among several each is one roomy node.
  const auto is_foreign = [&](message::PeerId peer) { return peer >= engine.job().size; };
  const bool spans_jobs = std::any_of(team.peers().begin(), team.peers().end(), is_foreign);
  shape.crowded &= !spans_jobs;
  std::vector<int> node_names;
  for (const message::PeerId peer : team.peers()) {
    node_names.push_back(spans_jobs && !is_foreign(peer) ? 0 : engine.node_of(peer));
  }
  shape = nodes.emplace(team.peers(), node_names).shape(shape.crowded);
}

TeamState::~TeamState() = default;

std::span<Annex* const> TeamState::member_annexes(const Team& team) {
  while (std::ssize(annexes) < team.size()) annexes.push_back(&Annex::of(team.engine(), team.peers()[annexes.size()]));
  return annexes;
}

}  // namespace baton::collective

#include "communicator/communicator.hpp"

#include "collective/collective.hpp"

namespace baton::communicator {
namespace {

collective::Members members_of(const GroupRef& group) { return {group->members(), group}; }

}  // namespace

collective::Team& Communicator::make_team() {
  team_ = os::make_ref<collective::Team>(*engine_, context(Traffic::kCollective), members_of(local_), rank_,
                                         inter() ? members_of(remote_) : collective::Members{});
  return *team_;
}

collective::Team& Communicator::local_team() {
  if (!inter()) return team();
  if (!local_team_) {
    local_team_ =
        os::make_ref<collective::Team>(*engine_, context(Traffic::kLocalCollective), members_of(local_), rank_);
  }
  return *local_team_;
}

void Communicator::audit() {
  if (team_) collective::audit(*team_);
}

}  // namespace baton::communicator

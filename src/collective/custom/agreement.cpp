#include "collective/custom/agreement.hpp"

#include <algorithm>

#include "collective/team_state.hpp"
#include "message/engine.hpp"

namespace baton::collective::custom {
namespace {

constexpr Signature kLikeNoOtherCall{.pattern = Pattern::kBarrier, .varying = true};

}  // namespace

Agreement::Agreement(Team& team, const Name& name, std::uint64_t digest, const char* subject)
    : team_(&team),
      subject_(subject),
      rank_(team.rank()),
      number_(++team.state().calls),
      digests_(team.size(), digest),
      runner_(team, {number_, tag_of(number_, kErrand, kAgreeing)}) {
  TeamState& state = team.state();
  state.annex.journal.note(team.context(), number_, kLikeNoOtherCall, name);
  const Blocks all(datatype::host_bytes(digests_.data(), sizeof digest), sizeof digest);
  record(state.crew(team, schedule_), {.pattern = Pattern::kAllgather, .in_place = true, .in = all[rank_], .out = all});
  runner_.begin(schedule_);
}

os::Ref<Agreement> Agreement::start(Team& team, const Name& name, std::uint64_t digest, const char* subject) {
  auto agreement = os::make_ref<Agreement>(team, name, digest, subject);
  if (agreement->advance(message::Effort::kTest) != message::Step::kFinished) team.engine().add(agreement);
  return agreement;
}

message::Step Agreement::advance(message::Effort effort) {
  const message::Step step = runner_.advance(effort);
  if (step != message::Step::kFinished) return step;
  message::Engine& engine = team_->engine();
  team_.reset();
  settled_.store(true, std::memory_order_release);
  engine.wake_other_threads();
  return step;
}

void Agreement::check() const {
  if (runner_.error()) throw Error(*runner_.error());
  const auto other = std::ranges::find_if(digests_, [&](std::uint64_t digest) { return digest != digests_[rank_]; });
  if (other == digests_.end()) return;
  fail(Cause::kMismatch, "rank {} and rank {} differ in {}", rank_, other - digests_.begin(), subject_);
}

void Agreement::require(Team& team) const {
  team.engine().wait_until([&] { return is_settled(); },
                           [&](message::Awaited& awaited) { add_latecomers(awaited, team, number_); });
  check();
}

}  // namespace baton::collective::custom

// Takes a call down its route.
#include "collective/collective.hpp"

#include <algorithm>
#include <cstdio>
#include <memory>
#include <utility>

#include "collective/algorithms/algorithms.hpp"
#include "collective/custom/repertoire.hpp"
#include "collective/node/shared_work.hpp"
#include "collective/node/staged.hpp"
#include "collective/node/watch.hpp"
#include "collective/runner.hpp"
#include "collective/team_state.hpp"
#include "collective/tracing.hpp"
#include "os/settings.hpp"

namespace baton::collective {
namespace {

using Path = Route::Path;

os::Setting explain_routes(
    "BATON_COLLECTIVE_EXPLAIN", os::Setting::Type::kSwitch, "off",
    "Rank 0 of a group prints which algorithm serves a collective, and why, whenever its size changes.");

os::Counter custom_schedules("custom_schedules", "Schedules that were made from algorithms of the user's");

// Some ranks finish without hearing from others.
bool flows_one_way(Pattern pattern) {
  using enum Pattern;
  return pattern == kBroadcast || pattern == kGather || pattern == kScatter || pattern == kReduce || pattern == kScan ||
         pattern == kExclusiveScan;
}

Path choose_path(const Problem& problem, const Shape& shape, bool blocking) {
  if (shape.ranks == 1 || !is_close_knit(shape) || an_algorithm_is_forced()) return Path::kMessages;
  if (!blocking) return suits_shared_work(problem, shape) ? Path::kSharedWork : Path::kMessages;
  // Neighbours need not wait for other ranks. And messages let a sender run many calls ahead, which saves context
  // switches, and lets a chain of short scans overlap instead of taking a line's trip each.
  const bool short_scan = (problem.pattern == Pattern::kScan || problem.pattern == Pattern::kExclusiveScan) &&
                          shape.ranks == 2 && problem.bytes <= transport::shm::Slot::kPayload;
  const bool better_sent =
      problem.pattern == Pattern::kNeighbours || short_scan || (shape.crowded && flows_one_way(problem.pattern));
  if (!better_sent && Board::fits(problem.pattern, problem.bytes, shape.ranks)) return Path::kBoard;
  return suits_stage(problem, shape) ? Path::kStage : Path::kMessages;
}

void print_route(const Route& route, const Shape& shape, const Name& name) {
  constexpr std::array kReasons{"", "shared slots, because the ranks share a node and the data fits",
                                "staged slices, because the ranks share a node and the data is long",
                                "shared work, so that ranks that wait can finish it for ranks that compute"};
  std::string reason =
      route.path == Path::kMessages ? explain(route.problem, shape) : kReasons[static_cast<int>(route.path)];
  if (route.custom != nullptr) reason = route.custom->program().name + ", which the user supplied";
  const std::string line = fmt::format("baton: {} of {} bytes, ranks {}, nodes {}: {}\n", name.text.data(),
                                       route.problem.bytes, shape.ranks, shape.nodes, reason);
  std::fputs(line.c_str(), stderr);
}

[[gnu::noinline]] void choose_route(Team& team, const Call& call, bool blocking) {
  TeamState& state = team.state();
  const Problem problem = problem_of(call.pattern, call, team.size());
  Route& route = state.routes[static_cast<int>(call.pattern)];
  route = {problem, blocking, choose_path(problem, state.shape, blocking), &choose(problem, state.shape)};
  if (state.repertoire && !an_algorithm_is_forced()) {
    route.custom = state.repertoire->find(problem, call.root);
    route.root = call.root;
    if (route.custom != nullptr) route.path = Path::kMessages;
  }
  state.unconfirmed |= flows_one_way(call.pattern) || problem.bytes == 0;
  if (explain_routes.on() && team.rank() == 0) print_route(route, state.shape, call.name);
}

// For a team with a repertoire, before enter(). An algorithm of the user's serves one root.
void forget_route_of_other_root(TeamState& state, const Call& call) {
  Route& route = state.routes[static_cast<int>(call.pattern)];
  if (route.root != call.root) route.algorithm = nullptr;
}

[[gnu::noinline]] void settle_repertoire(Team& team, const Call& call) {
  team.state().repertoire->settle(team);
  forget_route_of_other_root(team.state(), call);
}

// Both ends of this copy are known here, and no message will compare them. A call that fails here still counts, so
// that ranks which wait for it are told why, and later calls match.
[[gnu::always_inline]] inline void check_own_block(Team& team, Pattern pattern, const Call& call) {
  const int rank = team.rank();
  const bool rooted = pattern == Pattern::kGather || pattern == Pattern::kScatter;
  if (pattern != Pattern::kAllgather && pattern != Pattern::kAlltoall && !(rooted && rank == call.root)) return;
  try {
    require_fit(call.in[rank].bytes, call.out[rank].bytes, call.varying && !sizes_are_common(pattern));
  } catch (const Error&) {
    TeamState& state = team.state();
    state.annex.journal.note(team.context(), ++state.calls, {.refused = true, .reported = true}, call.name);
    for (const message::PeerId peer : team.peers()) team.engine().wake(peer);
    throw;
  }
}

// The groups differ in their roots, and may differ in their sizes.
[[gnu::noinline]] const Route& enter_between_groups(Team& team, const Call& call, Form form) {
  TeamState& state = team.state();
  state.annex.journal.note(team.context(), ++state.calls, {0, 0, call.pattern, form, call.varying}, call.name);
  static constexpr Route kByMessages{};
  return kByMessages;
}

// Numbers the call, puts it on record, and finds its route.
[[gnu::always_inline]] inline const Route& enter(Team& team, TeamState& state, Pattern pattern, const Call& call,
                                                 Form form) {
  if (team.has_two_groups()) [[unlikely]] {
    return enter_between_groups(team, call, form);
  }
  check_own_block(team, pattern, call);
  const Problem problem = problem_of(pattern, call, team.size());
  const Route& route = state.routes[static_cast<int>(pattern)];
  const bool blocking = form == Form::kBlocking;
  if (route.problem != problem || route.blocking != blocking || route.algorithm == nullptr) [[unlikely]] {
    choose_route(team, call, blocking);
  }
  const bool by_board = blocking && route.path != Path::kMessages && (state.board || !state.asked_for_board);
  state.annex.journal.note(team.context(), ++state.calls,
                           {problem.bytes, call.root, pattern, form, call.varying, false, by_board}, call.name);
  return route;
}

// The digest in the tag makes ranks which disagree stall and be found out, rather than take each other's data.
// Persistent calls can outlive any number of others, and are counted by themselves.
Ticket ticket_for(Team& team, const Call& call, Form form, const Recording& recording) {
  TeamState& state = team.state();
  const std::uint64_t count = form == Form::kPersistent ? ++state.persistent_calls : state.calls;
  const int root = team.has_two_groups() ? 0 : call.root;
  const std::uint32_t digest = (root * kPatternCount + static_cast<int>(call.pattern)) % 251;
  return {state.calls, tag_of(count, static_cast<std::uint32_t>(form), digest), call.varying, &recording.reduction()};
}

[[gnu::noinline]] void record_call(Schedule& schedule, Team& team, const Call& call, const Route& route) {
  const Crew crew = team.state().crew(team, schedule);
  if (team.has_two_groups()) {
    algorithms::between_groups(crew, team.remote_peers(), call);
  } else if (route.custom != nullptr) {
    custom_schedules.add();
    route.custom->record(crew, call);
  } else {
    record(crew, call, *route.algorithm);
  }
}

os::Ref<Recording> recording_of(Team& team, const Call& call, const Route& route) {
  return team.state().recordings.take(call, [&](Schedule& schedule) { record_call(schedule, team, call, route); });
}

void run_schedule(Team& team, Schedule& schedule, const Ticket& ticket) {
  Runner runner(team, ticket);
  runner.begin(schedule);
  runner.finish();
}

// Rank 0 finds room for the board, and tells the others where.
[[gnu::noinline]] void ask_for_board(Team& team) {
  TeamState& state = team.state();
  std::int32_t plot = team.rank() == 0 ? state.annex.lease(team.size(), Board::header_size(team.size())) : kNoPlot;
  Schedule schedule;
  algorithms::broadcast_flat({schedule, team.peers(), team.rank(), state.shape},
                             algorithms::broadcast_of(datatype::host_bytes(&plot, sizeof plot), 0));
  run_schedule(team, schedule, {state.calls, tag_of(0, kErrand, kAskingForBoard)});
  state.asked_for_board = true;
  if (plot != kNoPlot) state.board.emplace(team, Plot(Annex::of(team.engine(), team.peers()[0]), plot));
}

[[gnu::noinline]] void run_by_messages(Team& team, const Call& call, const Route& route) {
  const os::Ref<Recording> recording = recording_of(team, call, route);
  run_schedule(team, recording->schedule(), ticket_for(team, call, Form::kBlocking, *recording));
}

class ScheduledPlan final : public Plan {
 public:
  ScheduledPlan(Team& team, const Call& call, Form form, const Route& route, os::Ref<custom::Agreement> doubt)
      : team_(&team),
        doubt_(std::move(doubt)),
        recording_(recording_of(team, call, route)),
        runner_(team, ticket_for(team, call, form, *recording_)) {
    if (route.path == Path::kSharedWork) shared_ = std::make_unique<SharedWork>(team, call, recording_->reduction());
    if (trace::on()) fact_ = fact_of(team, call, form, team.state().calls);
  }

  message::Request* start() override {
    begin();
    return hand_to_engine();
  }

  message::Request* start_or_leave_to_caller() override {
    begin();
    return phase_ == Phase::kMessages && runner_.is_nearly_done() ? nullptr : hand_to_engine();
  }

  bool test() override { return runner_.advance(message::Effort::kTest) == message::Step::kFinished; }

  void check() const override {
    if (trace::on()) trace::note(end_of(fact_));
    if (runner_.error()) throw Error(*runner_.error());
  }

 private:
  enum class Phase : std::uint8_t { kAgreeing, kGreeting, kSharing, kMessages };

  // One start. The plan may be started again before the engine has let go of this.
  class Run final : public message::Task {
   public:
    Run(ScheduledPlan& plan, message::Request& request) : plan_(&plan), request_(request) {}
    message::Step advance(message::Effort effort) override { return plan_->advance(request_, effort); }

   private:
    os::Ref<ScheduledPlan> plan_;
    message::Request& request_;
  };

  void begin() {
    if (trace::on()) trace::note(fact_);
    phase_ = Phase::kAgreeing;
    if (!doubt_) begin_work(message::Effort::kTest);
  }

  void begin_work(message::Effort effort) {
    phase_ = shared_ ? Phase::kGreeting : Phase::kMessages;
    if (shared_) shared_->offer();
    runner_.begin(shared_ ? shared_->greeting() : recording_->schedule());
    runner_.advance(effort);
  }

  message::Request* hand_to_engine() {
    message::Request* request = team_->engine().start_external();
    if (advance(*request, message::Effort::kTest) != message::Step::kFinished) {
      team_->engine().add(os::make_ref<Run>(*this, *request));
      team_->engine().expect_background_work(recording_->bytes_moved());
    }
    return request;
  }

  message::Step advance(message::Request& request, message::Effort effort) {
    message::Step step = message::Step::kFinished;
    try {
      step = advance_phase(effort);
    } catch (const Error& error) {
      runner_.note(error);
    }
    if (step == message::Step::kFinished) {
      if (runner_.error()) request.outcome.error = runner_.error()->cause();
      team_->engine().finish_external(request);
    }
    return step;
  }

  message::Step advance_phase(message::Effort effort) {
    if (phase_ == Phase::kAgreeing) {
      if (!doubt_->is_settled()) return message::Step::kIdle;
      doubt_->check();
      doubt_.reset();
      begin_work(effort);
      return std::max(advance_phase(effort), message::Step::kProgressed);
    }
    if (phase_ == Phase::kSharing) return shared_->advance(effort);
    const message::Step step = runner_.advance(effort);
    if (phase_ == Phase::kMessages || step != message::Step::kFinished || runner_.error()) return step;
    phase_ = shared_->accept() ? Phase::kSharing : Phase::kMessages;
    if (phase_ == Phase::kSharing) return message::Step::kProgressed;
    runner_.begin(recording_->schedule());
    return std::max(runner_.advance(effort), message::Step::kProgressed);
  }

  os::Ref<Team> team_;
  os::Ref<custom::Agreement> doubt_;  // must be settled before anything is sent
  os::Ref<Recording> recording_;
  Runner runner_;
  std::unique_ptr<SharedWork> shared_;
  Phase phase_ = Phase::kMessages;
  trace::Fact fact_;
};

// One for each pattern, so that the way to the board is short and has no decisions that the pattern settles.
template <Pattern kPattern>
void run_as(Team& team, const Call& call) {
  TeamState& state = team.state();
  if (state.repertoire) [[unlikely]] {
    settle_repertoire(team, call);
  }
  const Route& route = enter(team, state, kPattern, call, Form::kBlocking);
  if (!state.board && !state.asked_for_board && route.path != Path::kMessages) [[unlikely]] {
    ask_for_board(team);
  }
  if (state.board && route.path == Path::kBoard) [[likely]] {
    if (sizes_are_common(kPattern) || !call.varying) return state.board->run<kPattern>(call, route.problem.bytes);
    if (kPattern != Pattern::kAlltoall || !call.in_place) {
      if (const std::optional<Call> rest = state.board->run_varying(call)) run_by_messages(team, *rest, route);
      return;
    }
  }
  if (state.board && route.path == Path::kStage && run_staged(team, *state.board, call, route.problem.bytes)) return;
  run_by_messages(team, call, route);
}

template <std::size_t... kIndex>
constexpr auto runs_by_pattern(std::index_sequence<kIndex...> /*indices*/) {
  return std::array{run_as<static_cast<Pattern>(kIndex)>...};
}

}  // namespace

void run(Team& team, const Call& call) {
  static constexpr auto kRuns = runs_by_pattern(std::make_index_sequence<kPatternCount>());
  if (trace::on()) return run_traced(team, call, kRuns[static_cast<int>(call.pattern)]);
  kRuns[static_cast<int>(call.pattern)](team, call);
}

os::Ref<Plan> plan(Team& team, const Call& call, Form form) {
  TeamState& state = team.state();
  os::Ref<custom::Agreement> doubt;
  if (state.repertoire) [[unlikely]] {
    doubt = state.repertoire->doubt(team);
    forget_route_of_other_root(state, call);
  }
  return os::make_ref<ScheduledPlan>(team, call, form, enter(team, state, call.pattern, call, form), std::move(doubt));
}

void audit(Team& team) {
  if (!team.has_state() || !team.state().unconfirmed) return;
  if (const std::optional<Error> error = find_mismatch(team, kAnyCall)) throw Error(*error);
}

}  // namespace baton::collective

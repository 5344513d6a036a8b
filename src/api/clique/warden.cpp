#include "api/clique/warden.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "api/clique/meeting/member.hpp"
#include "bootstrap/gathering.hpp"
#include "message/engine.hpp"

namespace baton::clique {
namespace {

using bootstrap::Presence;

// The line to the hub costs a system call to read.
constexpr os::Nanoseconds kTimeBetweenNews = 100 * os::kMillisecond;

// Never destroyed: threads may still be in their groups during exit.
struct Census {
  std::mutex mutex;
  std::set<Warden*> wardens;
  std::set<std::string, std::less<>> call_names;
};
Census& census() {
  static auto& all = *new Census;
  return all;
}

// A program that ends without leaving its groups has not died.
[[gnu::destructor]] void leave_at_exit() {
  const std::unique_lock lock(census().mutex, std::try_to_lock);  // a forked child may have got it locked
  if (!lock) return;
  for (Warden* warden : census().wardens) {
    if (!warden->is_in_forked_child()) warden->leave_if_idle();
  }
}

// A trace knows a function by the address of its name.
const char* lasting_copy_of(const collective::Name& name) {
  const std::lock_guard lock(census().mutex);
  const auto found = census().call_names.find(name.text.data());
  return (found != census().call_names.end() ? found : census().call_names.emplace(name.text.data()).first)->c_str();
}

}  // namespace

// The ranks of one group in this process. A process cannot see its own marks on a bulletin, and loses them all when it
// closes any descriptor of it, so the ranks' bulletins stay open together.
struct Warden::Household {
  static std::shared_ptr<Household> of(std::uint64_t group, int new_rank) {
    static auto& all = *new std::map<std::uint64_t, std::weak_ptr<Household>>;
    const std::lock_guard lock(census().mutex);
    std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<Household> household = all[group].lock();
    if (!household) all[group] = household = std::make_shared<Household>();
    household->ranks.insert(new_rank);
    return household;
  }

  // Both are under the census's mutex.
  std::set<int> ranks;
  std::vector<std::shared_ptr<bootstrap::Bulletin>> bulletins;
};

thread_local Warden::Visit* Warden::current_visit = nullptr;

// ---- Coming and going

Warden::Warden(const Id& id, int rank, int size, const Options& options) : rank_(rank) {
  try {
    join(id, rank, size, options);
  } catch (const Error& error) {
    if (member_) member_->report({error.cause(), fmt::format("rank {} could not join: {}", rank, error.what())});
    throw;
  }
  const std::lock_guard lock(census().mutex);
  census().wardens.insert(this);
}

void Warden::join(const Id& id, int rank, int size, const Options& options) {
  const Invitation invitation = Invitation::from(id);
  household_ = Household::of(invitation.name, rank);
  member_ = std::make_shared<Member>(invitation, rank, size, options);
  generation_ = fork_generation();
  bootstrap::Job job = bootstrap::gather(member_);
  bulletin_ = job.bulletin;
  bulletin_->mark_as_guarded();
  {
    const std::lock_guard lock(census().mutex);
    household_->bulletins.push_back(bulletin_);
  }
  job.guardian = this;
  job.participant = participant_ = trace::Participant::join({job.id, rank, size, job.nodes == 1});
  bootstrap::spread_if_crowded(job);
  auto engine = std::make_unique<message::Engine>(std::move(job));
  member_->fence();  // so that a rank that could not join is every rank's error here
  const std::lock_guard lock(mutex_);
  engine_ = std::move(engine);
}

Warden::~Warden() {
  {
    const std::lock_guard lock(census().mutex);
    census().wardens.erase(this);
  }
  const trace::Acting acting(participant_, trace::Acting::kInBackground);
  engine_.reset();
}

bool Warden::is_in_forked_child() const { return fork_generation() != generation_; }

void Warden::remove_group() noexcept {
  if (--groups_ != 0) return;
  try {
    if (duties_ == 0) visit(nullptr, kLongestFarewell, [&] { engine_->drain(); });
  } catch (const std::exception&) {
    // The others have been told.
  }
  abort();
}

void Warden::leave_if_idle() noexcept {
  if (duties_ != 0 && !failed_) return;
  bulletin_->own_sheet().presence = Presence::kLeft;
  member_->finalize();
}

void Warden::abort() {
  if (is_in_forked_child()) return;
  if (duties_ != 0) fail({Cause::kPeerFailed, fmt::format("rank {} left the group in the middle of a call", rank_)});
  record_fault({Cause::kPeerFailed, fmt::format("the group was aborted at rank {}", rank_)});
  halt();
  leave_if_idle();
}

// ---- Visits

Warden::Visit::Visit(Warden& warden, const collective::Name* name, os::Nanoseconds timeout)
    : warden_(warden),
      acting_(warden.participant_, name != nullptr ? trace::Acting::kInCalls : trace::Acting::kInBackground),
      name_(name),
      timeout_(timeout) {
  if (warden.is_in_forked_child()) baton::fail(Cause::kUnsupported, "a forked child cannot use its parent's group");
  if (began_ - warden.heard_at_.load(std::memory_order_relaxed) > kTimeBetweenNews) warden.hear_news(false);
  if (name != nullptr) bootstrap::step_off_shared_core(warden.engine_->job());
  if (trace::on() && name != nullptr) trace::enter(lasting_copy_of(*name), call_site);
  current_visit = this;
  ++warden.visitors_;  // before the caller reads failed_, as halt() reads this after that is set
}

Warden::Visit::~Visit() {
  step_out();
  current_visit = nullptr;
  if (trace::on() && name_ != nullptr) trace::leave();
}

void Warden::Visit::step_out() {
  if (std::exchange(inside_, false)) --warden_.visitors_;
}

std::string_view Warden::current_call() const {
  return current_visit != nullptr && current_visit->name_ != nullptr ? current_visit->name_->text.data() : "leaving";
}

void Warden::attend(const std::function<bootstrap::WaitReport()>& describe_wait) {
  invariant(current_visit != nullptr && &current_visit->warden_ == this, "a group's engine waits only during a visit");
  Visit& visit = *current_visit;
  if (const os::Nanoseconds now = os::now(); !failed_ && now - visit.reviewed_at_ > kTimeBetweenNews) {
    visit.reviewed_at_ = now;
    hear_news(true);
    if (!failed_) review(visit, describe_wait());
  }
  if (failed_) throw_fault(visit);
}

void Warden::review(Visit& visit, const bootstrap::WaitReport& wait) {
  const auto awaited = std::span(wait.peers).first(wait.peer_count);
  // Since the last review this thread has looked for work, and so has seen all that the leaver did.
  if (std::ranges::count(awaited, visit.missed_) != 0) {
    return fail({Cause::kPeerFailed, fmt::format("rank {} has left the group, but rank {} waits for it in {}",
                                                 visit.missed_, rank_, current_call())});
  }
  const auto leaver = std::ranges::find_if(awaited, [&](int rank) { return has_left(rank); });
  visit.missed_ = leaver != awaited.end() ? *leaver : -1;

  if (visit.timeout_ == kForEver || visit.reviewed_at_ - visit.began_ < visit.timeout_) return;
  member_->report_timeout(fmt::format("{} in {}{}{}", describe_timeout(rank_, visit.timeout_), current_call(),
                                      wait.what[0] != '\0' ? ", waiting for " : "", wait.what.data()));
}

bool Warden::has_left(int rank) const {
  return bulletin_->sheet(rank).presence == Presence::kLeft || member_->has_left(rank);
}

// ---- Faults

void Warden::hear_news(bool waiting) {
  heard_at_.store(os::now(), std::memory_order_relaxed);
  if (const std::optional<Error> verdict = member_->listen(waiting ? Member::Waiting::kYes : Member::Waiting::kNo)) {
    record_fault(*verdict);
  } else if (member_->has_lost_hub()) {  // its process has ended in good order; the network watches other machines
    const std::lock_guard lock(census().mutex);
    for (int rank = 0; rank < bulletin_->size(); ++rank) {
      if (!household_->ranks.contains(rank) && bulletin_->has_died(rank)) record_fault(death_of(rank));
    }
  }
}

std::optional<Error> Warden::failure() {
  if (!failed_) hear_news(false);
  return failed_ ? fault_ : std::nullopt;
}

// Returns whether it is the first.
bool Warden::record_fault(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (fault_) return false;
  fault_ = error;
  failed_ = true;
  if (engine_) engine_->wake(rank_);
  return true;
}

void Warden::fail(const Error& error) {
  if (!failure() && record_fault(error)) member_->report(error);  // an earlier fault is the likelier cause
}

void Warden::report_loss(const std::string& reason) { fail({Cause::kPeerFailed, reason}); }

void Warden::blame(const std::exception& error) {
  const auto* own = dynamic_cast<const Error*>(&error);
  const bool no_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  const Cause cause = own != nullptr ? own->cause() : no_memory ? Cause::kNoMemory : Cause::kSystem;
  fail({cause, fmt::format("rank {} failed in {}: {}", rank_, current_call(), error.what())});
}

void Warden::halt() {
  while (visitors_ != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  std::call_once(withdrawn_, [&] { engine_->withdraw(); });
}

void Warden::throw_fault(Visit& visit) {
  visit.step_out();
  halt();
  throw Error(*fault_);  // NOLINT(bugprone-unchecked-optional-access): failed_ is set
}

}  // namespace baton::clique

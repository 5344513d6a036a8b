#include "message/vigil.hpp"

#include <spawn.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "bootstrap/bulletin.hpp"
#include "bootstrap/guardian.hpp"
#include "bootstrap/job.hpp"
#include "os/folder.hpp"
#include "os/library_root.hpp"
#include "os/settings.hpp"
#include "os/small_file.hpp"

namespace baton::message {
namespace {

using bootstrap::Bulletin;
using bootstrap::Doubt;
using bootstrap::Presence;
using bootstrap::Sheet;
using bootstrap::WaitReport;

// Above every MPI error class, with which a job may also end, and next to the status of a timeout.
constexpr int kDeadlocked = 123;

os::Setting end_deadlocks("BATON_END_DEADLOCKS", os::Setting::Type::kSwitch, "on",
                          "A job in which no rank can ever go on is ended, with a report of who waits for whom.");

// These threads of the library send nothing while the program's thread is inside a waiting call.
bool is_bystander(std::string_view thread_name) {
  return std::ranges::any_of(std::array{"baton-helper", "baton-pmix"},
                             [&](const char* name) { return thread_name.starts_with(name); });
}

bool has_other_threads() {
  const std::vector<std::string> threads = os::names_in_folder("/proc/self/task");
  const auto may_act = [](const std::string& thread) {
    return !is_bystander(os::read_small_file(fmt::format("/proc/self/task/{}/comm", thread)).value_or(""));
  };
  constexpr std::size_t kMostOfOurs = 4;
  return threads.size() > 1 + kMostOfOurs || std::ranges::count_if(threads, may_act) != 1;
}

bool is_traced() {
  return os::read_small_file("/proc/self/status").value_or("").find("TracerPid:\t0\n") == std::string::npos;
}

bool has_timer() {
  itimerval alarm{};
  getitimer(ITIMER_REAL, &alarm);
  return timerisset(&alarm.it_value) || !os::read_small_file("/proc/self/timers").value_or("").empty();
}

Doubt find_doubt(Reach reach, bool has_polled) {
  if (reach != Reach::kOwnNode) return reach == Reach::kNetwork ? Doubt::kNetwork : Doubt::kOtherJobs;
  if (has_polled) return Doubt::kWork;
  if (has_other_threads()) return Doubt::kThreads;
  if (is_traced()) return Doubt::kDebugger;
  if (has_timer()) return Doubt::kTimer;
  return end_deadlocks.on() ? Doubt::kNone : Doubt::kSwitchedOff;
}

// Not backtrace(), which loads a library.
void record_frames(WaitReport& report) {
  const auto record = [](_Unwind_Context* frame, void* argument) {
    WaitReport& into = *static_cast<WaitReport*>(argument);
    into.frames[into.frame_count++] = _Unwind_GetIP(frame);
    return into.frame_count < into.frames.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(record, &report);
}

// Another program finds the source lines, so that ranks need not load a reader of debug information.
bool print_full_report(const Bulletin& bulletin) {
  std::string program = os::library_root() + "/libexec/baton-commands";
  std::string command = "explain-deadlock";
  const std::array<char*, 3> arguments = {program.data(), command.data(), nullptr};
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, bulletin.file().get(), STDIN_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &streams, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&streams);
  int status = 0;  // stays so if the program reaps all children itself
  if (error == 0) TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  return error == 0 && status == 0;
}

[[noreturn]] void end_deadlock(const Bulletin& bulletin) {
  std::fflush(stdout);
  if (!print_full_report(bulletin)) std::fputs("baton: deadlock: every rank waits for another\n", stderr);
  bootstrap::abort_job(kDeadlocked, bootstrap::Explained::kYes);
}

}  // namespace

void describe_wait(const Explain& explain, WaitReport& report) {
  Awaited awaited;
  explain(awaited);
  awaited.text().copy(report.what.data(), report.what.size() - 1);
  const std::vector<PeerId> peers = awaited.peers();
  report.peer_count = std::min(peers.size(), report.peers.size());
  std::copy_n(peers.begin(), report.peer_count, report.peers.begin());
}

Vigil::~Vigil() {
  if (rounds_ != 0) job_.bulletin->own_sheet().sleep = 0;
}

void Vigil::note(Step step) {
  has_polled_ |= step == Step::kPolling;
  const os::Nanoseconds now = os::now();
  if (now < next_round_ || !job_.bulletin) return;
  next_round_ = now + kRound;

  post();
  Sheet& sheet = job_.bulletin->own_sheet();
  const Doubt doubt =
      job_.guardian != nullptr ? Doubt::kGuarded : find_doubt(reach_, std::exchange(has_polled_, false));
  sheet.doubt = doubt;
  if (rounds_++ == 0 || doubt != Doubt::kNone) sheet.sleep = now;  // a doubt spoils every earlier sighting
  ++sheet.rounds;

  if (job_.launcher == 0 && job_.guardian == nullptr) look_for_the_dead();
  if (doubt == Doubt::kNone && is_deadlock() && job_.bulletin->claim_last_word()) end_deadlock(*job_.bulletin);
}

void Vigil::post() {
  Sheet& sheet = job_.bulletin->own_sheet();
  WaitReport report{.since = since_};
  if (rounds_ == 0) {
    record_frames(report);
  } else {
    report.frames = sheet.report.frames;
    report.frame_count = sheet.report.frame_count;
  }
  describe_wait(explain_, report);
  if (job_.guardian != nullptr) job_.guardian->current_call().copy(report.call.data(), report.call.size() - 1);
  sheet.post(report);
}

// Baton's launcher ends the job when a rank dies, but srun, for one, need not.
void Vigil::look_for_the_dead() {
  constexpr int kMostChecksPerRound = 16;
  Bulletin& bulletin = *job_.bulletin;
  for (int visits = 0, checks = 0; visits < job_.size && checks < kMostChecksPerRound; ++visits) {
    const int rank = next_to_check_++;
    next_to_check_ %= job_.size;
    if (rank == job_.rank || job_.node_of(rank) != job_.node_of(job_.rank)) continue;
    ++checks;
    if (!bulletin.has_died(rank) || !bulletin.claim_last_word()) continue;
    std::fputs(fmt::format("baton: rank {} ended without calling MPI_Finalize\n", rank).c_str(), stderr);
    bootstrap::abort_job(1, bootstrap::Explained::kYes);
  }
}

// Empty unless every rank is at rest.
std::vector<Vigil::Sighting> Vigil::sight_everyone() const {
  std::vector<Sighting> sightings;
  for (int rank = 0; rank < job_.size; ++rank) {
    const Sheet& sheet = job_.bulletin->sheet(rank);
    const std::uint64_t rounds = sheet.rounds;  // first, so that what follows is no older
    const std::uint64_t sleep = sheet.sleep;
    if (sleep != 0 && sheet.doubt == Doubt::kNone) {
      sightings.push_back({sleep, rounds});
    } else if (sheet.presence == Presence::kLeft && rank != job_.rank && !job_.bulletin->process_of(rank)) {
      sightings.emplace_back();
    } else {
      return {};
    }
  }
  return sightings;
}

bool Vigil::is_deadlock() {
  const auto is_same_sleep = [](const Sighting& first, const Sighting& later) { return first.sleep == later.sleep; };
  // The look that ends the next round may have begun before the first sighting.
  const auto has_looked_again = [](const Sighting& first, const Sighting& later) {
    return first.sleep == 0 || later.rounds >= first.rounds + 2;
  };
  const std::vector<Sighting> sighting = sight_everyone();
  if (!sighting.empty() && std::ranges::equal(first_sighting_, sighting, is_same_sleep)) {
    return std::ranges::equal(first_sighting_, sighting, has_looked_again);
  }
  // Rounds count only from when all were at rest, which the pass that found them so cannot tell of the first ranks.
  first_sighting_ = sighting.empty() ? sighting : sight_everyone();
  if (!std::ranges::equal(first_sighting_, sighting, is_same_sleep)) first_sighting_.clear();
  return false;
}

}  // namespace baton::message

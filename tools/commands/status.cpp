#include "commands/status.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "bootstrap/bulletin.hpp"
#include "commands/call_site.hpp"
#include "os/error.hpp"
#include "os/processes.hpp"
#include "os/ranks_text.hpp"
#include "os/small_file.hpp"
#include "os/text.hpp"

namespace baton::commands {
namespace {

using bootstrap::Bulletin;
using bootstrap::Doubt;
using bootstrap::Presence;
using bootstrap::WaitReport;

struct Rank {
  Presence presence = Presence::kAbsent;
  std::optional<pid_t> process;
  std::optional<WaitReport> wait{};
  Doubt doubt = Doubt::kNone;
  bool uses_mpi = true;
};

std::vector<Rank> read_ranks(const Bulletin& bulletin) {
  std::vector<Rank> ranks;
  for (int number = 0; number < bulletin.size(); ++number) {
    const bootstrap::Sheet& sheet = bulletin.sheet(number);
    Rank& rank = ranks.emplace_back(Rank{sheet.presence, bulletin.process_of(number)});
    rank.uses_mpi = !bulletin.is_guarded();
    if (!rank.process) continue;
    rank.wait = sheet.read();
    rank.doubt = sheet.doubt;
  }
  return ranks;
}

bool is_stopped(pid_t process) {
  const std::string status = os::lower_case(os::read_small_file(fmt::format("/proc/{}/status", process)).value_or(""));
  return status.find("\nstate:\tt") != std::string::npos;
}

std::string activity_of(const Rank& rank, SourceLines& lines) {
  if (!rank.uses_mpi && rank.presence != Presence::kInside) {
    return rank.presence == Presence::kLeft ? "has left" : "on another node";
  }
  if (!rank.uses_mpi && !rank.process) return "has died";
  if (rank.presence == Presence::kAbsent) return "on another node, or before MPI_Init";
  if (!rank.process) return rank.presence == Presence::kLeft ? "finished" : "ended without MPI_Finalize";
  if (is_stopped(*rank.process)) return "stopped, by a signal or a debugger";
  if (!rank.wait) return rank.presence == Presence::kLeft ? "running after MPI_Finalize" : "running";
  const WaitReport& wait = *rank.wait;
  const std::string call = wait.call[0] != '\0'
                               ? fmt::format("in {}", wait.call.data())
                               : describe_call(*rank.process, std::span(wait.frames).first(wait.frame_count), lines);
  return wait.what[0] == '\0' ? call : fmt::format("{}, waiting for {}", call, wait.what.data());
}

// A line for each thing that some ranks do, in the order of their first ranks.
std::vector<std::string> describe(const std::vector<Rank>& ranks, bool with_details) {
  SourceLines lines;
  std::map<std::string, std::vector<int>> doers;
  std::vector<const std::string*> activities;
  for (int number = 0; number < std::ssize(ranks); ++number) {
    const auto [entry, is_new] = doers.try_emplace(activity_of(ranks[number], lines));
    entry->second.push_back(number);
    if (is_new) activities.push_back(&entry->first);
  }
  std::vector<std::string> texts;
  for (const std::string* activity : activities) {
    const std::vector<int>& numbers = doers[*activity];
    const Rank& first = ranks[numbers.front()];
    std::string& text = texts.emplace_back(os::ranks_text(numbers));
    if (with_details && numbers.size() == 1 && first.process) text += fmt::format(" (pid {})", *first.process);
    text += ": ";
    if (with_details && first.wait) {
      text += fmt::format("{:.1f} s ", static_cast<double>(os::now() - first.wait->since) / os::kSecond);
    }
    text += *activity;
  }
  return texts;
}

// Ranks of which each waits for the next, and the last for the first; empty if there are none.
std::vector<int> find_cycle(const std::vector<Rank>& ranks) {
  std::vector<std::uint32_t> tried(ranks.size());  // how many of each rank's peers
  std::vector<bool> on_path(ranks.size());
  for (int start = 0; start < std::ssize(ranks); ++start) {
    for (std::vector<int> path = {start}; !path.empty();) {
      const int last = path.back();
      const std::optional<WaitReport>& wait = ranks[last].wait;
      on_path[last] = wait && tried[last] < wait->peer_count;
      if (!wait || !on_path[last]) {
        path.pop_back();
        continue;
      }
      const int next = wait->peers[tried[last]++];
      if (next < 0 || next >= std::ssize(ranks)) continue;
      if (on_path[next]) return {std::ranges::find(path, next), path.end()};
      path.push_back(next);
    }
  }
  return {};
}

std::string describe_cycle(const std::vector<Rank>& ranks) {
  constexpr std::size_t kMostShown = 12;
  const std::vector<int> cycle = find_cycle(ranks);
  if (cycle.empty()) return "";
  std::string text = "  cycle: rank";
  for (std::size_t index = 0; index < cycle.size(); ++index) {
    if (index < kMostShown || index + 1 == cycle.size()) {
      text += fmt::format(" {} ->", cycle[index]);
    } else if (index == kMostShown) {
      text += " ... ->";
    }
  }
  return fmt::format("{} {}\n", text, cycle.front());
}

const char* reason_for(Doubt doubt) {
  switch (doubt) {
    case Doubt::kWork:
      return "file, GPU or copying work is in flight";
    case Doubt::kThreads:
      return "other threads are running";
    case Doubt::kDebugger:
      return "a debugger is attached";
    case Doubt::kTimer:
      return "a timer is set";
    case Doubt::kNetwork:
      return "a message may come over the network";
    case Doubt::kOtherJobs:
      return "other jobs are connected";
    case Doubt::kGuarded:
      return "its calls end with an error when they time out";
    default:
      return "BATON_END_DEADLOCKS is off";
  }
}

// Why a job is let be although none of its ranks here is running.
std::string describe_doubts(const std::vector<Rank>& ranks) {
  std::map<Doubt, std::vector<int>> doubters;
  for (int number = 0; number < std::ssize(ranks); ++number) {
    const Rank& rank = ranks[number];
    if (rank.process && !rank.wait) return "";
    if (rank.doubt != Doubt::kNone) doubters[rank.doubt].push_back(number);
  }
  std::string text;
  for (const auto& [doubt, numbers] : doubters) {
    text += fmt::format("  possibly a deadlock, but not ended: {} ({})\n", reason_for(doubt), os::ranks_text(numbers));
  }
  return text;
}

std::string command_of(pid_t process) {
  constexpr std::size_t kLongest = 60;
  std::string text = os::read_small_file(fmt::format("/proc/{}/cmdline", process)).value_or("");
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' '; }, ' ');
  text = os::trim(text);
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

// Returns whether any rank is alive.
bool print_job(const Bulletin& bulletin) {
  const std::vector<Rank> ranks = read_ranks(bulletin);
  const auto alive = std::ranges::find_if(ranks, [](const Rank& rank) { return rank.process.has_value(); });
  if (alive == ranks.end()) return false;
  fmt::print("job {:016x}, {} {}: {}\n", bulletin.job(), ranks.size(), ranks.size() == 1 ? "rank" : "ranks",
             command_of(alive->process.value_or(0)));
  for (const std::string& line : describe(ranks, true)) fmt::print("  {}\n", line);
  fmt::print("{}{}", describe_cycle(ranks), describe_doubts(ranks));
  return true;
}

bool descends_from(pid_t process, pid_t ancestor) {
  while (process != ancestor && process != 0) process = os::parent_of(process);
  return process == ancestor;
}

}  // namespace

void print_status(pid_t process) {
  std::set<ino_t> seen;
  bool any = false;
  for (const pid_t candidate : os::all_processes()) {
    if (process != 0 && !descends_from(candidate, process)) continue;
    for (const std::string& path : Bulletin::paths_in(candidate)) {
      os::Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
      struct stat status {};
      if (fstat(file.get(), &status) != 0 || !seen.insert(status.st_ino).second) continue;
      try {
        any |= print_job(Bulletin(std::move(file)));
      } catch (const Error& error) {
        fmt::print(stderr, "baton: process {}: {}\n", candidate, error.what());
      }
    }
  }
  if (any) return;
  if (process != 0) fail(Cause::kArgument, "process {} is neither a rank nor the launcher of a job of yours", process);
  std::puts("No job of yours is running on this machine.");
}

void explain_deadlock() {
  constexpr std::size_t kMostLines = 32;
  const std::vector<Rank> ranks = read_ranks(Bulletin(os::Descriptor(STDIN_FILENO)));
  const std::vector<std::string> lines = describe(ranks, false);
  std::string text = "baton: deadlock: no rank can go on, so the job is ended\n";
  for (const std::string& line : std::span(lines).first(std::min(lines.size(), kMostLines))) text += "  " + line + "\n";
  if (lines.size() > kMostLines) text += fmt::format("  and {} more\n", lines.size() - kMostLines);
  std::fputs((text + describe_cycle(ranks)).c_str(), stderr);
}

}  // namespace baton::commands

#include "trace/findings.hpp"

#include <fmt/core.h>

#include <map>

#include "trace/words.hpp"

namespace baton::trace {
namespace {

constexpr std::size_t kMostAdvice = 3;
constexpr double kLeastShareWorthAdvice = 0.005;  // of all the ranks' time

std::string advice_on_waits(const Findings& findings, const Waits& waits) {
  const std::string waiter = findings.call_at(waits.site);
  const std::string cause = findings.call_at(waits.cause);
  const std::string culprit = findings.catalog.processes[waits.culprit].name();
  const bool mostly_one = waits.culprits_time > 0.6 * waits.time;
  const std::string whose = mostly_one ? fmt::format(" on rank {}", culprit) : "";
  switch (waits.site == waits.cause ? Delay::kLateMember : waits.delay) {
    case Delay::kLateSender:
      return fmt::format("Reach {}{} sooner, or put other work before {}, which waits for it.", cause, whose, waiter);
    case Delay::kLateReceiver:
      return fmt::format("Post {}{} sooner, as an MPI_Irecv ahead of the work: {} waits for it.", cause, whose, waiter);
    default:
      return fmt::format(
          "Even out the work before {}: {}.", cause,
          mostly_one ? fmt::format("the others wait for rank {}", culprit) : "ranks wait there for whichever is last");
  }
}

// For the time in a site's calls that is not waiting. Empty if there is nothing to suggest.
std::string advice_on_calls(const Findings& findings, std::int32_t index) {
  const SiteTotals& site = findings.analysis.sites[index];
  const std::string& function = findings.catalog.sites[index].function;
  const std::string call = findings.call_at(index);
  const std::string calls = count_text(static_cast<double>(site.calls));
  const double size = site.messages == 0 ? 0 : site.bytes / static_cast<double>(site.messages);
  const bool polls = function.find("_Test") != std::string::npos || function.find("_Iprobe") != std::string::npos;
  if (polls && site.calls > 10 * site.messages + 1000)
    return fmt::format("Poll less, or wait instead: {} is called {} times.", call, calls);
  if (site.messages == 0) return {};
  const bool small_and_many = size < 4096 && site.messages >= 1000;
  if (!small_and_many && size != 0 && size < 4096 && site.activity != Activity::kFile) return {};
  const std::string traffic =
      fmt::format("{} moves {} {} times", call, bytes_text(size), count_text(static_cast<double>(site.messages)));
  switch (site.activity) {
    case Activity::kFile:
      return fmt::format("{}: {}.",
                         size < (1 << 20) && site.messages >= 100
                             ? "Read and write in larger pieces"
                             : "Compute during file access, with the MPI_File_i calls",
                         traffic);
    case Activity::kCollective:
      if (size == 0) return fmt::format("Remove {} if nothing depends on it: it is called {} times.", call, calls);
      return fmt::format("{}: {}.",
                         small_and_many ? "Merge collectives, or call them less often"
                                        : "Compute during the collective, with its nonblocking form",
                         traffic);
    case Activity::kMessages:
    case Activity::kOneSided:
      return fmt::format("{}: {}.",
                         small_and_many ? "Combine small messages"
                                        : "Start transfers early with nonblocking calls, and compute before waiting",
                         traffic);
    default:
      return {};
  }
}

std::vector<Advice> advise(const Findings& findings) {
  const Analysis& analysis = findings.analysis;
  const double least = kLeastShareWorthAdvice * analysis.thread_time;
  std::vector<Advice> advice;
  for (const Waits& waits : analysis.waits) {
    if (waits.time <= least || advice.size() == kMostAdvice) break;
    advice.push_back({waits.cause != kNone ? waits.cause : waits.site, waits.time, advice_on_waits(findings, waits)});
  }
  for (const std::int32_t site : findings.sites) {
    const double time = analysis.sites[site].time - analysis.sites[site].waiting;
    if (time <= least) continue;
    if (std::string text = advice_on_calls(findings, site); !text.empty())
      advice.push_back({site, time, std::move(text)});
  }
  std::ranges::stable_sort(advice, std::greater(), &Advice::time);
  advice.resize(std::min(advice.size(), kMostAdvice));
  return advice;
}

std::string ranks_named(const Catalog& catalog, const std::vector<std::size_t>& processes) {
  constexpr std::size_t kMostNamed = 4;
  std::string text = processes.size() == 1 ? "Rank " : "Ranks ";
  for (std::size_t index = 0; index < std::min(processes.size(), kMostNamed); ++index) {
    text += (index == 0 ? "" : ", ") + catalog.processes[processes[index]].name();
  }
  return processes.size() > kMostNamed ? fmt::format("{} and {} more", text, processes.size() - kMostNamed) : text;
}

std::vector<std::string> warn(const Findings& findings) {
  constexpr std::size_t kMostEndings = 4;
  const Catalog& catalog = findings.catalog;
  std::vector<std::string> warnings;
  if (catalog.processes.empty()) return {"No process joined the trace."};
  if (catalog.cut_short()) warnings.emplace_back("The trace is cut short. This report covers it up to the cut.");
  if (catalog.gaps != 0) {
    warnings.push_back(
        fmt::format("{} calls were dropped, and {} messages lack one end. Waits for them are not counted.",
                    catalog.dropped, findings.analysis.unjoined));
  }
  if (catalog.gaps == 0 && findings.analysis.joins_overflowed) {
    warnings.emplace_back(
        "Too many operations were under way at once to join them all, so some waits are not counted.");
  }
  std::map<std::int32_t, std::vector<std::size_t>> dead;  // by the site where they stopped
  for (std::size_t index = 0; index < catalog.processes.size(); ++index) {
    const std::int32_t site = findings.analysis.processes[index].stopped_in;
    const bool died = catalog.processes[index].ending == Process::Ending::kDied;
    if (died && (dead.size() < kMostEndings || dead.contains(site))) dead[site].push_back(index);
  }
  for (const auto& [site, processes] : dead) {
    warnings.push_back(fmt::format("{} ended abruptly {}.", ranks_named(catalog, processes),
                                   site == kNone ? "outside MPI" : "in " + findings.call_at(site)));
  }
  return warnings;
}

std::vector<PathPart> sum_path(const Catalog& catalog, const Analysis& analysis) {
  std::map<std::pair<std::int32_t, std::int32_t>, double> sums;
  for (const Leg& leg : analysis.critical_path) {
    sums[{catalog.threads[leg.end.thread].process, leg.end.site}] += static_cast<double>(leg.length());
  }
  std::vector<PathPart> parts;
  parts.reserve(sums.size());
  for (const auto& [key, time] : sums) parts.push_back({key.first, key.second, time});
  std::ranges::stable_sort(parts, std::greater(), &PathPart::time);
  return parts;
}

// A bad cable stalls its node's traffic with every other, in both directions. Between just two, either may be at fault.
Suspect find_suspect(const Findings& findings) {
  const Catalog& catalog = findings.catalog;
  std::vector<double> times(catalog.nodes.size());
  for (const Stalls& stalls : findings.analysis.stalls) {
    const std::int32_t from = catalog.processes[stalls.process].node;
    const std::int32_t to = catalog.processes[stalls.peer].node;
    times[from] += stalls.time;
    if (to != from) times[to] += stalls.time;
  }
  const auto most = std::ranges::max_element(times);
  const auto rivals = std::ranges::count_if(times, [&](double time) { return time > 0.75 * *most; });
  if (rivals != 1 || *most < 0.75 * findings.stalled) return {};
  return {static_cast<std::int32_t>(most - times.begin()), *most};
}

}  // namespace

Findings::Findings(const Catalog& trace, const Analysis& found)
    : catalog(trace), analysis(found), path(sum_path(trace, found)) {
  for (std::size_t index = 0; index < analysis.processes.size(); ++index) {
    const ProcessTotals& process = analysis.processes[index];
    all.span += process.span;
    all.in_calls += process.in_calls;
    all.waiting += process.waiting;
    if (balance.busiest != kNone && process.computing() <= balance.most) continue;
    balance.most = process.computing();
    balance.busiest = static_cast<std::int32_t>(index);
  }
  if (!analysis.processes.empty()) balance.mean = all.computing() / static_cast<double>(analysis.processes.size());
  for (std::size_t index = 0; index < analysis.sites.size(); ++index) {
    if (analysis.sites[index].calls != 0) sites.push_back(static_cast<std::int32_t>(index));
    in_all_calls += analysis.sites[index].time;
  }
  std::ranges::stable_sort(sites, std::greater(), [&](std::int32_t site) { return analysis.sites[site].time; });
  for (const Stalls& stalls : analysis.stalls) stalled += stalls.time;
  suspect = find_suspect(*this);
  advice = advise(*this);
  warnings = warn(*this);
}

std::string Findings::call_at(std::int32_t site) const {
  if (site == kNone) return "a call of the library's own";
  return fmt::format("{} at {}", catalog.sites[site].function, catalog.sites[site].where());
}

double Findings::waited(Delay delay) const {
  double time = 0;
  for (const Waits& waits : analysis.waits) time += waits.delay == delay ? waits.time : 0;
  return time;
}

}  // namespace baton::trace

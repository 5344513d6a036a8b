// What a report concludes from an analysis, in words that its three forms share.
#pragma once

#include <string>
#include <vector>

#include "trace/analysis.hpp"
#include "trace/json.hpp"

namespace baton::trace {

struct Advice {
  std::int32_t site;  // the line to look at
  double time;        // that it costs, summed over the ranks
  std::string text;
};

struct Balance {
  double mean = 0;  // of the time outside MPI
  double most = 0;
  std::int32_t busiest = kNone;
};

// The critical path's time on one process, on its way to one site.
struct PathPart {
  std::int32_t process;
  std::int32_t site;
  double time;
};

// The node that is at one end of most of the stalled time, where it stands out from the others.
struct Suspect {
  std::int32_t node = kNone;
  double time = 0;
};

struct Findings {
  Findings(const Catalog& trace, const Analysis& found);

  // "MPI_Recv at halo.c:42"
  [[nodiscard]] std::string call_at(std::int32_t site) const;
  [[nodiscard]] const std::string& host_of(std::int32_t process) const {
    return catalog.nodes[catalog.processes[process].node].host;
  }
  [[nodiscard]] double waited(Delay delay) const;

  const Catalog& catalog;
  const Analysis& analysis;
  ProcessTotals all;                // summed
  double in_all_calls = 0;          // of every thread
  std::vector<std::int32_t> sites;  // that have calls, with the most time first
  Balance balance;
  double stalled = 0;
  Suspect suspect;
  std::vector<PathPart> path;         // longest first
  std::vector<Advice> advice;         // at most three, with the most valuable first
  std::vector<std::string> warnings;  // about what the trace lacks
};

std::string text_report(const Findings& findings, const std::string& name, std::uint64_t file_size);
std::string json_report(const Findings& findings, std::uint64_t file_size);
// The analysis must have a timeline. `what_if` has the fields of whatif::Sensitivity, or `missing` to say why not.
std::string html_report(const Findings& findings, const std::string& name, std::uint64_t file_size,
                        const Json& what_if);

}  // namespace baton::trace

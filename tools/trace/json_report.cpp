// docs/tracing.md lists the fields.
#include <span>

#include "trace/findings.hpp"
#include "trace/json.hpp"

namespace baton::trace {
namespace {

constexpr std::size_t kMostListed = 1000;  // of the waits of each kind, the stalls, and the parts of the critical path

double seconds(double nanoseconds) { return nanoseconds / 1e9; }
double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

Json site_of(const Findings& findings, std::int32_t index) {
  const Site site = index == kNone ? Site{} : findings.catalog.sites[index];
  return Json::object()
      .add("function", site.function)
      .add("where", site.where())
      .add("file", site.file)
      .add("line", site.line)
      .add("caller", site.caller);
}

Json& add_rank(Json& json, const Process& process) { return json.add("rank", process.rank).add("job", process.job); }

Json sites_of(const Findings& findings) {
  Json list = Json::array();
  for (const std::int32_t index : findings.sites) {
    const SiteTotals& site = findings.analysis.sites[index];
    list.add(site_of(findings, index)
                 .add("calls", site.calls)
                 .add("seconds", seconds(site.time))
                 .add("waiting_s", seconds(site.waiting))
                 .add("bytes", site.bytes));
  }
  return list;
}

Json waits_of(const Findings& findings, Delay delay) {
  Json list = Json::array();
  std::size_t listed = 0;
  for (const Waits& waits : findings.analysis.waits) {
    if (waits.delay != delay || listed++ >= kMostListed) continue;
    Json cause = site_of(findings, waits.cause);
    add_rank(cause, findings.catalog.processes[waits.culprit]).add("rank_s", seconds(waits.culprits_time));
    list.add(site_of(findings, waits.site)
                 .add("calls", waits.calls)
                 .add("seconds", seconds(waits.time))
                 .add("cause", cause));
  }
  return list;
}

Json ranks_of(const Findings& findings) {
  constexpr std::array<std::string_view, 3> kEndings{"unknown", "died", "exited"};
  Json list = Json::array();
  for (std::size_t index = 0; index < findings.catalog.processes.size(); ++index) {
    const Process& process = findings.catalog.processes[index];
    const ProcessTotals& totals = findings.analysis.processes[index];
    Json rank = Json::object();
    add_rank(rank, process).add("host", findings.catalog.nodes[process.node].host).add("pid", process.pid);
    rank.add("compute_s", seconds(totals.computing()))
        .add("mpi_s", seconds(totals.in_calls))
        .add("waiting_s", seconds(totals.waiting));
    rank.add("critical_path_s", seconds(totals.on_critical_path))
        .add("ending", kEndings[static_cast<int>(process.ending)]);
    if (totals.stopped_in != kNone) rank.add("stopped_in", site_of(findings, totals.stopped_in));
    list.add(rank);
  }
  return list;
}

Json path_of(const Findings& findings) {
  Json parts = Json::array();
  for (const PathPart& part : std::span(findings.path).first(std::min(kMostListed, findings.path.size()))) {
    Json entry = site_of(findings, part.site);
    parts.add(add_rank(entry, findings.catalog.processes[part.process]).add("seconds", seconds(part.time)));
  }
  return Json::object().add("exact", findings.analysis.path_is_exact).add("parts", parts);
}

Json stalls_of(const Findings& findings) {
  const auto end_at = [&](std::int32_t process) {
    Json end = Json::object();
    return add_rank(end, findings.catalog.processes[process]).add("host", findings.host_of(process));
  };
  const std::vector<Stalls>& all = findings.analysis.stalls;
  Json paths = Json::array();
  for (const Stalls& stalls : std::span(all).first(std::min(kMostListed, all.size()))) {
    Json path = Json::object();
    path.add("from", end_at(stalls.process)).add("to", end_at(stalls.peer)).add("count", stalls.count);
    paths.add(path.add("seconds", seconds(stalls.time)).add("longest_s", seconds(stalls.longest)));
  }
  Json json = Json::object();
  json.add("seconds", seconds(findings.stalled)).add("paths", paths);
  if (const Suspect& suspect = findings.suspect; suspect.node != kNone) {
    json.add("suspect", findings.catalog.nodes[suspect.node].host).add("suspect_s", seconds(suspect.time));
  }
  return json;
}

Json imbalance_of(const Findings& findings) {
  const Balance& balance = findings.balance;
  Json json = Json::object();
  json.add("mean_compute_s", seconds(balance.mean)).add("most_compute_s", seconds(balance.most));
  json.add("excess", ratio(balance.most - balance.mean, balance.mean));
  if (balance.busiest != kNone) add_rank(json, findings.catalog.processes[balance.busiest]);
  return json;
}

}  // namespace

std::string json_report(const Findings& findings, std::uint64_t file_size) {
  const Analysis& analysis = findings.analysis;
  const Catalog& catalog = findings.catalog;
  Json advice = Json::array();
  for (const Advice& each : findings.advice)
    advice.add(site_of(findings, each.site).add("seconds", seconds(each.time)).add("text", each.text));
  Json warnings = Json::array();
  for (const std::string& each : findings.warnings) warnings.add(each);
  Nanoseconds clock_error = 0;
  for (const Node& node : catalog.nodes) clock_error = std::max(clock_error, node.timebase.error());

  Json json = Json::object();
  json.add("calls", analysis.calls)
      .add("dropped", catalog.dropped)
      .add("cut_short", catalog.cut_short())
      .add("warnings", warnings);
  json.add("command", catalog.processes.empty() ? std::string() : catalog.processes[0].command)
      .add("started_at", catalog.started_at);
  json.add("file_bytes", file_size).add("seconds", seconds(static_cast<double>(analysis.span)));
  json.add("thread_s", seconds(analysis.thread_time));
  json.add("clock_error_s", seconds(static_cast<double>(clock_error)));
  json.add("compute_s", seconds(findings.all.computing()))
      .add("mpi_s", seconds(findings.all.in_calls))
      .add("waiting_s", seconds(findings.all.waiting));
  json.add("sites", sites_of(findings));
  json.add("late_senders", waits_of(findings, Delay::kLateSender))
      .add("late_receivers", waits_of(findings, Delay::kLateReceiver));
  json.add("late_arrivals", waits_of(findings, Delay::kLateMember)).add("imbalance", imbalance_of(findings));
  json.add("messages", Json::object()
                           .add("count", analysis.messages)
                           .add("bytes", analysis.message_bytes)
                           .add("rendezvous", analysis.rendezvous)
                           .add("from_gpu", analysis.on_device)
                           .add("unjoined", analysis.unjoined));
  json.add("overlap", Json::object()
                          .add("moving_s", seconds(analysis.moving))
                          .add("share", ratio(analysis.overlapped, analysis.moving)));
  json.add("speculation", Json::object().add("offers", analysis.offers).add("hits", analysis.offers_used));
  json.add("files", Json::object().add("bytes", analysis.file_bytes).add("storage_s", seconds(analysis.in_storage)));
  json.add("stalls", stalls_of(findings));
  json.add("critical_path", path_of(findings)).add("advice", advice).add("ranks", ranks_of(findings));
  return json.text();
}

}  // namespace baton::trace

// One screen. Times are summed over the ranks.
#include <fmt/core.h>

#include <span>

#include "trace/findings.hpp"
#include "trace/words.hpp"

namespace baton::trace {
namespace {

constexpr std::size_t kSitesShown = 6;
constexpr std::size_t kWaitsShown = 2;  // of each kind
constexpr std::size_t kStallsShown = 3;

std::string row(std::string_view label, std::string_view text) { return fmt::format("{:<16}{}\n", label, text); }

std::string heading(const Findings& findings, const std::string& name, std::uint64_t file_size) {
  const Catalog& catalog = findings.catalog;
  const auto nodes = std::ranges::count_if(catalog.nodes, [](const Node& node) { return !node.host.empty(); });
  std::string text =
      fmt::format("{}: {} on {}, {}, {} calls in {}, {} dropped\n", name, counted(catalog.processes.size(), "rank"),
                  counted(nodes, "node"), time_text(static_cast<double>(findings.analysis.span)),
                  findings.analysis.calls, bytes_text(static_cast<double>(file_size)), catalog.dropped);
  for (const std::string& warning : findings.warnings) text += warning + '\n';
  return text;
}

std::string site_table(const Findings& findings) {
  std::string text =
      fmt::format("\n{:>9} {:>5} {:>9} {:>8} {:>9}  {}\n", "Time", "Share", "Waiting", "Calls", "Data", "Call");
  for (const std::int32_t index : std::span(findings.sites).first(std::min(kSitesShown, findings.sites.size()))) {
    const SiteTotals& site = findings.analysis.sites[index];
    text += fmt::format("{:>9} {:>5} {:>9} {:>8} {:>9}  {}\n", time_text(site.time),
                        share_text(site.time, findings.in_all_calls), time_text(site.waiting),
                        count_text(static_cast<double>(site.calls)), bytes_text(site.bytes), findings.call_at(index));
  }
  return text + '\n';
}

std::string wait_rows(const Findings& findings, Delay delay, std::string_view label) {
  std::string text;
  std::size_t shown = 0;
  const double total = findings.waited(delay);
  for (const Waits& waits : findings.analysis.waits) {
    if (waits.delay != delay || shown == kWaitsShown || (shown != 0 && waits.time < total / 20)) continue;
    const std::string rank = findings.catalog.processes[waits.culprit].name();
    const std::string cause = waits.cause == waits.site ? "" : ", for " + findings.call_at(waits.cause);
    text += row(shown++ == 0 ? label : "",
                fmt::format("{} in {}{} (rank {}: {})", time_text(waits.time), findings.call_at(waits.site), cause,
                            rank, share_text(waits.culprits_time, waits.time)));
  }
  return shown == 0 ? row(label, "none") : text;
}

std::string stall_rows(const Findings& findings) {
  const std::vector<Stalls>& all = findings.analysis.stalls;
  if (all.empty()) return {};
  const auto place = [&](std::int32_t process) {
    return fmt::format("rank {} on {}", findings.catalog.processes[process].name(), findings.host_of(process));
  };
  std::string text = row("Network stalls", fmt::format("{} look like retransmission timeouts, on {}",
                                                       time_text(findings.stalled), counted(all.size(), "path")));
  for (const Stalls& stalls : std::span(all).first(std::min(kStallsShown, all.size()))) {
    text += row("", fmt::format("{} from {} to {} ({}, up to {})", time_text(stalls.time), place(stalls.process),
                                place(stalls.peer), counted(stalls.count, "stall"), time_text(stalls.longest)));
  }
  if (const Suspect& suspect = findings.suspect; suspect.node != kNone) {
    text += row("", fmt::format("{} is to or from {}: check its cable and port",
                                share_text(suspect.time, findings.stalled), findings.catalog.nodes[suspect.node].host));
  }
  return text;
}

std::string summary_rows(const Findings& findings) {
  const Analysis& analysis = findings.analysis;
  const Balance& balance = findings.balance;
  std::string text =
      row("Imbalance", fmt::format("rank {} computes for {}, {} more than the mean",
                                   findings.catalog.processes[balance.busiest].name(), time_text(balance.most),
                                   share_text(balance.most - balance.mean, balance.mean)));
  if (!findings.path.empty()) {
    const PathPart& part = findings.path.front();
    text += row("Critical path",
                fmt::format("{} is rank {} on its way to {}", share_text(part.time, static_cast<double>(analysis.span)),
                            findings.catalog.processes[part.process].name(), findings.call_at(part.site)));
  }
  const auto messages = static_cast<double>(analysis.messages);
  text += row("Messages", fmt::format("{} with {}; {} by rendezvous, {} from a GPU", analysis.messages,
                                      bytes_text(analysis.message_bytes),
                                      share_text(static_cast<double>(analysis.rendezvous), messages),
                                      share_text(static_cast<double>(analysis.on_device), messages)));
  text +=
      row("Overlap", analysis.moving == 0
                         ? "no large messages"
                         : fmt::format("{} of the {} spent moving large messages ran beside computation",
                                       share_text(analysis.overlapped, analysis.moving), time_text(analysis.moving)));
  text += row("Speculation", analysis.offers == 0
                                 ? "no receive was offered"
                                 : fmt::format("{} hits in {} offers", analysis.offers_used, analysis.offers));
  if (analysis.file_bytes != 0) {
    text += row("Files", fmt::format("{}, with {} in the file system", bytes_text(analysis.file_bytes),
                                     time_text(analysis.in_storage)));
  }
  return text;
}

}  // namespace

std::string text_report(const Findings& findings, const std::string& name, std::uint64_t file_size) {
  std::string text = heading(findings, name, file_size);
  if (findings.analysis.calls == 0) return text;
  const ProcessTotals& all = findings.all;
  text += fmt::format("Of the ranks' {} together, {} is in MPI, and {} is waiting there for another rank.\n",
                      time_text(all.span), share_text(all.in_calls, all.span), share_text(all.waiting, all.span));
  text += site_table(findings);
  text += wait_rows(findings, Delay::kLateSender, "Late senders");
  text += wait_rows(findings, Delay::kLateReceiver, "Late receivers");
  text += wait_rows(findings, Delay::kLateMember, "Late arrivals");
  text += stall_rows(findings);
  text += summary_rows(findings);
  text += findings.advice.empty() ? "\nNothing in the use of MPI stands out as worth changing.\n"
                                  : "\nMost worth changing\n";
  int number = 0;
  for (const Advice& advice : findings.advice) {
    text += fmt::format("{}. {} It costs {} ({}).\n", ++number, advice.text, time_text(advice.time),
                        share_text(advice.time, findings.analysis.thread_time));
  }
  return text;
}

}  // namespace baton::trace

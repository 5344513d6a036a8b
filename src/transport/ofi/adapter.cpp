#include "transport/ofi/adapter.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "os/folder.hpp"
#include "os/small_file.hpp"
#include "os/text.hpp"

namespace baton::transport::ofi {
namespace {

// Each driver has its own names. These are mlx5's, bnxt_re's and Soft-RoCE's.
constexpr std::array kTimeouts{"hw_counters/local_ack_timeout_err", "hw_counters/to_retransmits",
                               "hw_counters/completer_retry_err"};
constexpr std::array kGaps{"hw_counters/packet_seq_err",      "hw_counters/out_of_sequence",
                           "hw_counters/implied_nak_seq_err", "hw_counters/seq_err_naks_rcvd",
                           "hw_counters/out_of_seq_request",  "counters/port_rcv_errors"};
constexpr std::array kPackets{"hw_counters/sent_pkts", "hw_counters/tx_pkts", "counters/port_xmit_packets"};

constexpr double kSlowestGigabits = 2.5;

std::string text_of(const std::string& path) { return os::read_small_file(path).value_or(""); }

}  // namespace

std::optional<Adapter> Adapter::at(const std::string& folder) {
  if (!text_of(folder + "/node_type").starts_with("1:")) return std::nullopt;
  Adapter adapter;
  const std::string ports = folder + "/ports/";
  for (const std::string& port : os::names_in_folder(ports)) adapter.add_port(ports + port + '/');
  if (adapter.bytes_per_second_ == 0) return std::nullopt;
  return adapter;
}

void Adapter::add_port(const std::string& folder) {
  if (!text_of(folder + "state").starts_with("4:")) return;  // active
  const std::string rate = text_of(folder + "rate");         // "100 Gb/sec (4X EDR)"
  double gigabits = 0;
  std::from_chars(rate.data(), rate.data() + rate.size(), gigabits);
  const double speed = std::max(gigabits, kSlowestGigabits) * 1e9 / 8;
  if (bytes_per_second_ == 0 || speed < bytes_per_second_) bytes_per_second_ = speed;

  const auto add = [&](std::vector<Counter>& counters, const char* name) {
    const std::optional<std::int64_t> value = os::parse_integer(text_of(folder + name));
    if (value) counters.push_back({folder + name, static_cast<std::uint64_t>(*value)});
    return value.has_value();
  };
  for (const char* name : kTimeouts) counts_timeouts_ |= add(losses_, name);
  for (const char* name : kGaps) add(losses_, name);
  for (const char* name : kPackets) {
    if (add(packets_, name)) break;
  }
}

// One that has wrapped or been reset starts afresh.
std::uint64_t Adapter::Counter::growth() {
  const std::uint64_t value = os::parse_integer(text_of(path)).value_or(last);
  return value - std::min(value, std::exchange(last, value));
}

// A loss moves several counters.
Adapter::Counts Adapter::read() {
  Counts counts;
  for (Counter& counter : losses_) counts.losses = std::max(counts.losses, counter.growth());
  for (Counter& counter : packets_) counts.packets += counter.growth();
  return counts;
}

}  // namespace baton::transport::ofi

#include "loss/forecast.hpp"

#include <bit>
#include <charconv>
#include <cmath>
#include <vector>

#include "os/error.hpp"
#include "os/text.hpp"
#include "trace/json.hpp"
#include "trace/words.hpp"

namespace baton::loss {
namespace {

using namespace transport::loss;
using trace::Json;

constexpr double kHighestRate = 0.5;
constexpr std::int64_t kLargestMessage = std::int64_t{1} << 31;

struct Name {
  const char* key;
  const char* words;
};
constexpr std::array<Name, kPatterns> kPatternNames{{{"last_packet", "Last packet lost"},
                                                     {"last_ack", "Last ACK lost"},
                                                     {"nak", "NAK lost"},
                                                     {"resent_packet", "First resent packet lost"},
                                                     {"second_nak", "Second NAK ignored"}}};

double read_share(std::string_view option, std::string_view typed) {
  std::string_view text = os::trim(typed);
  const bool percent = text.ends_with('%');
  if (percent) text = os::trim(text.substr(0, text.size() - 1));
  double value = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || rest != text.data() + text.size() || !std::isfinite(value)) {
    fail(Cause::kArgument, "{} is '{}', which is neither a fraction such as 1e-4 nor a percentage such as 0.01%",
         option, typed);
  }
  return (percent ? value / 100 : value) + 0.0;  // never -0
}

double read_rate(std::string_view option, std::string_view typed) {
  const double rate = read_share(option, typed);
  if (rate < 0 || rate > 1) {
    fail(Cause::kArgument, "{} is {}, but a packet's chance of loss lies between 0 and 1 (100%)", option, typed);
  }
  if (rate > kHighestRate) {
    fail(Cause::kArgument, "{} is {}, but a link that loses over half of its packets is down, whatever the remedy",
         option, typed);
  }
  return rate;
}

double read_quantile(std::string_view typed) {
  const double quantile = read_share("--quantile", typed);
  if (quantile > 0 && quantile < 1) return quantile;
  fail(Cause::kArgument, "--quantile is {}, but must lie above 0 and below 1, as in 0.995 or 99.5%{}", typed,
       quantile == 1 ? ": no remedy spares every message" : "");
}

Path path_of(const Question& question) {
  if (question.size < 0 || question.size > kLargestMessage) {
    fail(Cause::kArgument, "--size is {}, but an RDMA message has from 0 bytes to 2 GiB", question.size);
  }
  if (question.mtu < 256 || question.mtu > 4096 || !std::has_single_bit(static_cast<std::uint64_t>(question.mtu))) {
    fail(Cause::kArgument, "--mtu is {}, but RDMA has only 256, 512, 1024, 2048 and 4096", question.mtu);
  }
  for (const auto& [option, value] :
       {std::pair("--timeout", question.timeout), std::pair("--round-trip", question.round_trip),
        std::pair("--speed", question.gigabits)}) {
    if (value >= 1e-9 && value <= 1e9) continue;
    fail(Cause::kArgument, "{} is {}, but must lie between 1e-9 and 1e9", option, value);
  }
  Path path{read_rate("--rate", question.rate)};
  path.control_loss =
      question.control_rate.empty() ? path.data_loss : read_rate("--control-rate", question.control_rate);
  path.packets = std::max<std::int64_t>(1, (question.size + question.mtu - 1) / question.mtu);
  path.soft_roce = question.soft_roce;
  if (path.soft_roce && path.packets > kMostPacketsOnSoftRoce) {
    fail(Cause::kArgument, "--soft-roce is modelled only up to {} packets, and this message has {}",
         kMostPacketsOnSoftRoce, path.packets);
  }
  return path;
}

struct Column {
  Name name;
  Remedies remedies;
  Chances chances;
  std::uint64_t timeouts;  // at the quantile
  double seconds;          // likewise
};

class Forecast {
 public:
  explicit Forecast(const Question& question)
      : question_(question),
        path_(path_of(question)),
        quantile_(read_quantile(question.quantile)),
        fewest_(fewest_remedies(path_, quantile_)),
        patterns_(path_.soft_roce ? kPatterns : kSecondNak) {
    add({"no_remedy", "No remedy"}, {});
    add({"guards_alone", "Guards"}, {best_guards(path_, quantile_)});
    if (fewest_ && needs_switch()) add({"with_switch", "With switch"}, *fewest_);
    if (question.given) add({"as_given", "As given"}, *question.given);
  }

  [[nodiscard]] std::string json() const {
    Json json = Json::object();
    json.add("rate", path_.data_loss).add("control_rate", path_.control_loss).add("quantile", quantile_);
    json.add("bytes", question_.size).add("packets", path_.packets).add("timeout_s", question_.timeout);
    for (const Column& column : columns_) {
      Json patterns = Json::object();
      for (int each = 0; each < patterns_; ++each) patterns.add(kPatternNames[each].key, column.chances.of[each]);
      Json entry = json_of(column.remedies);
      entry.add("patterns", patterns).add("chance", column.chances.total());
      json.add(column.name.key, entry.add("timeouts", column.timeouts).add("tail_s", column.seconds));
    }
    return (fewest_ ? json.add("needed", json_of(*fewest_)) : json.add("needed", nullptr)).text() + '\n';
  }

  [[nodiscard]] std::string text() const {
    const std::string share = fmt::format("{:.12g}%", 100 * quantile_);
    std::string text =
        fmt::format("{} in {}, losing {:g}% of data and {:g}% of control packets; a timeout takes {}\n\n",
                    trace::bytes_text(static_cast<double>(question_.size)), trace::counted(path_.packets, "packet"),
                    100 * path_.data_loss, 100 * path_.control_loss, trace::time_text(1e9 * question_.timeout));
    const auto row = [&](std::string_view label, auto cell) {
      text += fmt::format("{:<26}", label);
      for (const Column& column : columns_) text += fmt::format("{:>13}", cell(column));
      text += '\n';
    };
    const auto chance = [](double value) { return value == 0 ? "0" : fmt::format("{:.2e}", value); };
    row("", [](const Column& column) { return column.name.words; });
    row("Guards", [](const Column& column) { return column.remedies.guards; });
    row("Copies of a NAK", [](const Column& column) { return column.remedies.nak_copies; });
    row("Copies of a resent packet", [](const Column& column) { return column.remedies.resend_copies; });
    for (int each = 0; each < patterns_; ++each) {
      row(kPatternNames[each].words, [&](const Column& column) { return chance(column.chances.of[each]); });
    }
    row("Any timeout", [&](const Column& column) { return chance(column.chances.total()); });
    row(share + " take up to", [](const Column& column) { return trace::time_text(1e9 * column.seconds); });
    return fmt::format("{}\nFor {} of messages to meet no timeout, {}.\n", text, share, verdict());
  }

 private:
  static Json json_of(const Remedies& remedies) {
    Json json = Json::object();
    json.add("guards", remedies.guards).add("nak_copies", remedies.nak_copies);
    return json.add("resend_copies", remedies.resend_copies);
  }

  // A loss that meets no timeout costs a round trip.
  void add(Name name, const Remedies& remedies) {
    const std::uint64_t timeouts = timeouts_at(path_, remedies, quantile_);
    const std::uint64_t losses = losses_at(path_, quantile_);
    const double seconds = 8 * static_cast<double>(question_.size) / (1e9 * question_.gigabits) +
                           question_.round_trip * static_cast<double>(1 + losses - std::min(losses, timeouts)) +
                           question_.timeout * static_cast<double>(timeouts);
    columns_.push_back({name, remedies, chances_of_timeout(path_, remedies), timeouts, seconds});
  }

  [[nodiscard]] bool needs_switch() const { return fewest_->nak_copies + fewest_->resend_copies != 0; }

  [[nodiscard]] std::string verdict() const {
    if (!fewest_) return fmt::format("even {} guards and copies of each kind are too few", kMostOfARemedy);
    const std::string guards = trace::counted(fewest_->guards, "guard");
    if (!needs_switch()) return fewest_->guards == 0 ? "no remedy is needed" : "use " + guards;
    return fmt::format("use {}, and on the switch:\n  baton loss attach --nak-copies {} --resend-copies {} PORT..",
                       guards, fewest_->nak_copies, fewest_->resend_copies);
  }

  const Question& question_;
  Path path_;
  double quantile_;
  std::optional<Remedies> fewest_;
  int patterns_;
  std::vector<Column> columns_;
};

}  // namespace

std::string forecast(const Question& question) {
  const Forecast made(question);
  return question.json ? made.json() : made.text();
}

}  // namespace baton::loss

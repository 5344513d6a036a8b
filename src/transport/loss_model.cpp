#include "transport/loss_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace baton::transport::loss {
namespace {

// Any earlier packet has so many behind it that one of them arrives.
constexpr std::uint64_t kPacketsNearTheEnd = kMostPacketsOnSoftRoce;

// That the sender hears nothing once the whole message has arrived. After a lost ACK, each guard draws another if it
// arrives; if it does not, a later one draws a NAK, which acknowledges the message too.
double chance_of_silence(double control_loss, const Remedies& remedies) {
  const double naks_lost = std::pow(control_loss, 1 + remedies.nak_copies);
  double silence = 1;
  for (int later = 0; later < remedies.guards; ++later) {
    const double later_lost = std::pow(control_loss, later);
    silence = control_loss * ((1 - control_loss) * silence + later_lost + (1 - later_lost) * naks_lost);
  }
  return control_loss * silence;
}

// That the first resent packet arrives, but no ACK comes back for a duplicate of it.
double chance_of_no_duplicate_ack(const Path& path, int copies) {
  double all_lost = path.data_loss;
  double unacknowledged = 1 - path.data_loss;
  for (int copy = 0; copy < copies; ++copy) {
    unacknowledged *= path.data_loss + (1 - path.data_loss) * path.control_loss;
    unacknowledged += all_lost * (1 - path.data_loss);
    all_lost *= path.data_loss;
  }
  return unacknowledged;
}

// Follows a message that has met no timeout so far, packet by packet.
class Walk {
 public:
  Walk(const Path& path, const Remedies& remedies) : path_(path), remedies_(remedies) {}

  // Packets that are each lost with that chance, and never the last.
  void pass_inner(std::uint64_t count, double loss) {
    const double nak = loss * naks_lost();
    const double resent = loss * (1 - naks_lost()) * std::pow(loss, 1 + remedies_.resend_copies);
    if (nak + resent == 0) return;
    const double log_of_passing = static_cast<double>(count) * std::log1p(-(nak + resent));
    const double stopped = -std::expm1(log_of_passing) * std::exp(result_.log_of_none);
    result_.of[kNak] += stopped * nak / (nak + resent);
    result_.of[kResentPacket] += stopped * resent / (nak + resent);
    result_.log_of_none += log_of_passing;
  }

  // A packet of the message with that many more behind it.
  void pass_near_the_end(std::uint64_t behind) {
    const double unnoticed = std::pow(path_.data_loss, behind) * std::pow(path_.control_loss, remedies_.guards);
    const double noticed = path_.data_loss * (1 - unnoticed);
    const double resent = noticed * (1 - deaf_) * (1 - naks_lost());
    const double passing = stop({path_.data_loss * unnoticed, 0, noticed * (1 - deaf_) * naks_lost(),
                                 resent * std::pow(path_.data_loss, 1 + remedies_.resend_copies), noticed * deaf_});
    if (!path_.soft_roce) return;
    deaf_ = (deaf_ * (1 - path_.data_loss) + resent * chance_of_no_duplicate_ack(path_, remedies_.resend_copies));
    deaf_ /= passing;
  }

  Chances finish() {
    stop({0, chance_of_silence(path_.control_loss, remedies_)});
    return result_;
  }

 private:
  [[nodiscard]] double naks_lost() const { return std::pow(path_.control_loss, 1 + remedies_.nak_copies); }

  // Takes the chances that the walk ends at this step, and returns the chance that it goes on.
  double stop(const std::array<double, kPatterns>& here) {
    const double reached = std::exp(result_.log_of_none);
    for (int pattern = 0; pattern < kPatterns; ++pattern) result_.of[pattern] += reached * here[pattern];
    const double stopped = std::accumulate(here.begin(), here.end(), 0.0);
    result_.log_of_none += std::log1p(-stopped);
    return 1 - stopped;
  }

  Path path_;
  Remedies remedies_;
  Chances result_;
  double deaf_ = 0;  // the chance that the sender is now ignoring NAKs
};

bool meets(const Path& path, const Remedies& remedies, double quantile) {
  return chances_of_timeout(path, remedies).total() <= 1 - quantile;
}

// Each packet is tried until it succeeds, so the failures have a negative binomial distribution.
std::uint64_t failures_at(std::uint64_t packets, double log_of_none, double quantile) {
  const auto tries = static_cast<double>(packets);
  const double failure = -std::expm1(log_of_none / tries);
  const double mean = tries * failure / (1 - failure);
  double log_of_term = log_of_none;
  double within = std::exp(log_of_term);
  double count = 0;
  // Rounding may leave the sum just short of a quantile near 1, so it also ends where the terms vanish.
  for (; within < quantile && (count < mean || log_of_term > -50); ++count) {
    log_of_term += std::log(failure * (tries + count) / (count + 1));
    within += std::exp(log_of_term);
  }
  return static_cast<std::uint64_t>(count);
}

}  // namespace

double Chances::total() const { return 0 - std::expm1(log_of_none); }

Chances chances_of_timeout(const Path& path, const Remedies& remedies) {
  Walk walk(path, remedies);
  walk.pass_inner(remedies.guards, path.control_loss);  // those of the message before must get through first
  const std::uint64_t near_the_end = std::min(path.packets, kPacketsNearTheEnd);
  walk.pass_inner(path.packets - near_the_end, path.data_loss);
  for (std::uint64_t left = near_the_end; left > 0; --left) walk.pass_near_the_end(left - 1);
  return walk.finish();
}

int best_guards(const Path& path, double quantile) {
  const auto merit = [&](int guards) { return chances_of_timeout(path, {guards}).log_of_none; };
  int guards = 0;
  while (guards < kMostOfARemedy && !meets(path, {guards}, quantile) && merit(guards + 1) > merit(guards)) ++guards;
  return guards;
}

std::optional<Remedies> fewest_remedies(const Path& path, double quantile) {
  if (const Remedies alone{best_guards(path, quantile)}; meets(path, alone, quantile)) return alone;
  for (int sum = 1; sum <= 3 * kMostOfARemedy; ++sum) {
    for (int resends = 0; resends <= std::min(sum, kMostOfARemedy); ++resends) {
      for (int guards = 0; guards <= std::min(sum - resends, kMostOfARemedy); ++guards) {
        const Remedies remedies{guards, sum - resends - guards, resends};
        if (remedies.nak_copies <= kMostOfARemedy && meets(path, remedies, quantile)) return remedies;
      }
    }
  }
  return std::nullopt;
}

std::uint64_t timeouts_at(const Path& path, const Remedies& remedies, double quantile) {
  return failures_at(path.packets, chances_of_timeout(path, remedies).log_of_none, quantile);
}

std::uint64_t losses_at(const Path& path, double quantile) {
  return failures_at(path.packets, static_cast<double>(path.packets) * std::log1p(-path.data_loss), quantile);
}

}  // namespace baton::transport::loss

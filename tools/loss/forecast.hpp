// `baton loss`: what a rate of packet loss does to the tail of RDMA latency, and what would mend it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "transport/loss_model.hpp"

namespace baton::loss {

// As typed. A chance may be a fraction or a percentage.
struct Question {
  std::string rate;
  std::string control_rate;  // the same, if empty
  std::string quantile = "99.9%";
  std::int64_t size = 8;
  std::int64_t mtu = 4096;
  double timeout = 1;  // in seconds
  double round_trip = 1e-5;
  double gigabits = 100;
  bool soft_roce = false;
  std::optional<transport::loss::Remedies> given;
  bool json = false;
};

// Throws if the question makes no sense.
std::string forecast(const Question& question);

}  // namespace baton::loss

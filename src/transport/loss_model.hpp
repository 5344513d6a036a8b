// How often a reliable RDMA connection that loses packets has to wait for its retransmission timeout. Losses are
// independent, the receiver goes back N and sends one NAK for each gap, and each message follows the one before it.
// docs/loss.md derives the formulas.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace baton::transport::loss {

// Soft-RoCE asks for an ACK within longer messages, which the model does not follow.
inline constexpr std::uint64_t kMostPacketsOnSoftRoce = 64;
inline constexpr int kMostOfARemedy = 8;

struct Path {
  double data_loss = 0;       // the chance for each packet of a message, below 1
  double control_loss = 0;    // for each guard, ACK and NAK
  std::uint64_t packets = 1;  // of a message
  bool soft_roce = false;     // after one NAK, the sender ignores others until it gets an ACK
};

struct Remedies {
  int guards = 0;         // zero-byte writes behind each message
  int nak_copies = 0;     // that a switch adds to each NAK
  int resend_copies = 0;  // that it adds to the first packet of each retransmission
};

// What was lost, or for the last, ignored.
enum Pattern : std::uint8_t { kLastPacket, kLastAck, kNak, kResentPacket, kSecondNak, kPatterns };

// That a message meets a timeout, by the pattern of its first.
struct Chances {
  [[nodiscard]] double total() const;

  std::array<double, kPatterns> of{};
  double log_of_none = 0;  // keeps its precision where total() rounds to 1
};

Chances chances_of_timeout(const Path& path, const Remedies& remedies);

// With no switch: the fewest guards with which that share of messages meets no timeout, or else those that come
// nearest.
int best_guards(const Path& path, double quantile);
// The fewest guards and copies that do so, with no copies if guards suffice. Nothing if it takes more than allowed.
std::optional<Remedies> fewest_remedies(const Path& path, double quantile);

// How many of them that share of messages stays within.
std::uint64_t timeouts_at(const Path& path, const Remedies& remedies, double quantile);
std::uint64_t losses_at(const Path& path, double quantile);

}  // namespace baton::transport::loss

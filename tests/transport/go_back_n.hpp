// A reliable connection, packet by packet, with none of the model's formulas. Each round, the sender sends all that it
// has from some sequence number, and then reads the answers in order.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "transport/loss_model.hpp"

namespace baton::testing {

// Loses each packet with one chance. It draws the distance to the next loss, so that clean stretches can be skipped.
class Dice {
 public:
  Dice(double loss, std::uint64_t seed) : random_(seed), distance_(loss), clean_(distance_(random_)) {}

  bool arrives() {
    if (clean_-- != 0) return true;
    clean_ = distance_(random_);
    return false;
  }
  [[nodiscard]] std::uint64_t clean() const { return clean_; }
  void skip(std::uint64_t packets) { clean_ -= packets; }

 private:
  std::mt19937_64 random_;
  std::geometric_distribution<std::uint64_t> distance_;
  std::uint64_t clean_;
};

class GoBackN {
 public:
  using Pattern = transport::loss::Pattern;

  struct Tally {
    std::array<std::uint64_t, Pattern::kPatterns> first{};  // messages, by the pattern of their first timeout
    std::array<std::uint64_t, 16> at_least{};               // messages with so many timeouts, from index 1
  };

  GoBackN(const transport::loss::Path& path, const transport::loss::Remedies& remedies, std::uint64_t seed)
      : path_(path), remedies_(remedies), data_(path.data_loss, 2 * seed), control_(path.control_loss, 2 * seed + 1) {}

  Tally run(std::uint64_t messages) {
    const std::uint64_t control_packets = 1 + 2 * remedies_.guards;
    while (messages != 0) {
      const std::uint64_t clean =
          std::min({data_.clean() / path_.packets, control_.clean() / control_packets, messages});
      if (clean == 0 || acknowledged_ != end_ || deaf_) {
        send_message();
        --messages;
      } else {
        data_.skip(clean * path_.packets);
        control_.skip(clean * control_packets);
        messages -= clean;
      }
    }
    return tally_;
  }

 private:
  struct Answer {
    bool is_nak;
    std::uint64_t expected;
  };

  // It is over once the sender knows that its data has arrived. Its guards may still be missing.
  void send_message() {
    data_begin_ = end_;
    data_end_ = data_begin_ + path_.packets;
    end_ = data_end_ + remedies_.guards;
    send_from(data_begin_, 0);
    for (std::size_t timeouts = 0;; send_from(acknowledged_, remedies_.resend_copies)) {
      if (read_answers()) continue;
      if (acknowledged_ >= data_end_) return;
      if (timeouts++ == 0) ++tally_.first[diagnose()];
      if (timeouts < tally_.at_least.size()) ++tally_.at_least[timeouts];
      deaf_ = path_.soft_roce;
    }
  }

  void send_from(std::uint64_t first, int copies_of_first) {
    for (int copy = 0; copy < copies_of_first; ++copy) send(first);
    for (std::uint64_t number = first; number < end_; ++number) send(number);
  }

  void send(std::uint64_t number) {
    const bool is_data = number >= data_begin_ && number < data_end_;
    if (!(is_data ? data_ : control_).arrives()) return;
    if (number > expected_) {
      if (std::exchange(gap_reported_, true)) return;
      fate_of_nak_ = Pattern::kNak;
      for (int copy = 0; copy <= remedies_.nak_copies; ++copy) answer(true);
    } else if (number == expected_) {
      ++expected_;
      gap_reported_ = false;
      if (!is_data || expected_ == data_end_) answer(false);
    } else {
      answer(false);
    }
  }

  void answer(bool is_nak) {
    if (control_.arrives()) answers_.push_back({is_nak, expected_});
  }

  // Returns whether the sender goes back.
  bool read_answers() {
    bool goes_back = false;
    for (const Answer& answer : answers_) {
      acknowledged_ = answer.expected;
      if (!answer.is_nak) {
        deaf_ = false;
      } else if (!goes_back) {
        goes_back = !std::exchange(deaf_, path_.soft_roce);
        fate_of_nak_ = goes_back ? Pattern::kResentPacket : Pattern::kSecondNak;
      }
    }
    answers_.clear();
    return goes_back;
  }

  [[nodiscard]] Pattern diagnose() const {
    if (expected_ >= data_end_) return Pattern::kLastAck;
    return gap_reported_ ? fate_of_nak_ : Pattern::kLastPacket;
  }

  transport::loss::Path path_;
  transport::loss::Remedies remedies_;
  Dice data_;
  Dice control_;
  Tally tally_;

  // The sender's.
  std::uint64_t acknowledged_ = 0;
  std::uint64_t data_begin_ = 0;
  std::uint64_t data_end_ = 0;
  std::uint64_t end_ = 0;
  bool deaf_ = false;

  // The receiver's.
  std::uint64_t expected_ = 0;
  bool gap_reported_ = false;
  std::vector<Answer> answers_;

  Pattern fate_of_nak_ = Pattern::kNak;  // what a timeout would be put down to while the gap stays open
};

}  // namespace baton::testing

// Collective algorithms of the program's own. docs/algorithms.md has the rules.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>
#include <string>
#include <utility>

#include "baton.hpp"

namespace baton {
inline namespace v1 {

enum class Collective : std::uint8_t {
  kBroadcast,
  kGather,
  kScatter,
  kAllgather,
  kAlltoall,
  kReduce,
  kAllreduce,
  kReduceScatter,
  kScan,
  kExclusiveScan,
};

// Consecutive chunks of one of a rank's three buffers.
class Chunks {
 public:
  static Chunks input(int first, int count = 1) { return {"input", first, count}; }
  static Chunks output(int first, int count = 1) { return {"output", first, count}; }
  static Chunks scratch(int first, int count = 1) { return {"scratch", first, count}; }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  Chunks(const std::string& buffer, std::int64_t first, int count)
      : text_(buffer + '[' + std::to_string(first) + (count == 1 ? "" : ':' + std::to_string(first + count)) + ']') {}

  std::string text_;
};

// The steps of all ranks. Nothing is checked until check(), save() or register_with().
class Algorithm {
 public:
  // What it computes, and which calls it serves.
  struct Head {
    std::string name = "unnamed";  // one word
    Collective collective = Collective::kAllreduce;
    int ranks = 0;
    int chunks = 1;  // that a block is cut into
    int root = 0;
    std::size_t least_bytes = 0;  // of a block
    std::size_t most_bytes = std::numeric_limits<std::size_t>::max();
  };

  // Adds to the steps of one rank. It is valid until the algorithm is moved.
  class Steps {
   public:
    // These two only start. Messages from one rank to another pair up in order.
    Steps& send(const Chunks& from, int rank) { return add("send " + from.text() + " to " + std::to_string(rank)); }
    Steps& receive(const Chunks& to, int rank) { return add("receive " + to.text() + " from " + std::to_string(rank)); }
    // Finishes all that the rank has started. So does the end of its steps.
    Steps& wait() { return add("wait"); }
    Steps& copy(const Chunks& from, const Chunks& to) { return add("copy " + from.text() + " to " + to.text()); }
    // to = left op right
    Steps& reduce(const Chunks& left, const Chunks& right, const Chunks& to) {
      return add("reduce " + left.text() + ' ' + right.text() + " to " + to.text());
    }

   private:
    friend class Algorithm;
    Steps(Algorithm& algorithm, int rank) : algorithm_(&algorithm), rank_(rank) {}

    Steps& add(const std::string& step) {
      if (std::exchange(algorithm_->rank_, rank_) != rank_) algorithm_->text_ += "rank " + std::to_string(rank_) + '\n';
      algorithm_->text_ += "  " + step + '\n';
      return *this;
    }

    Algorithm* algorithm_;
    int rank_;
  };

  explicit Algorithm(const Head& head) {
    constexpr const char* kNames[] = {"broadcast", "gather",    "scatter",        "allgather", "alltoall",
                                      "reduce",    "allreduce", "reduce-scatter", "scan",      "exclusive-scan"};
    const std::size_t most = std::min<std::size_t>(head.most_bytes, std::numeric_limits<std::int64_t>::max());
    text_ = "baton-algorithm 1\nname " + head.name + "\ncollective " + kNames[static_cast<int>(head.collective)] +
            "\nranks " + std::to_string(head.ranks) + "\nchunks " + std::to_string(head.chunks) + "\nroot " +
            std::to_string(head.root) + "\nbytes " + std::to_string(head.least_bytes) + ' ' + std::to_string(most) +
            '\n';
  }

  static Algorithm from_text(std::string text) { return Algorithm(std::move(text) + '\n'); }
  static Algorithm load(const std::string& path) {
    std::ostringstream text;
    if (!(text << std::ifstream(path).rdbuf())) throw Error(MPI_ERR_IO, "baton::load: cannot read " + path);
    return from_text(text.str());
  }

  [[nodiscard]] Steps rank(int rank) { return {*this, rank}; }
  [[nodiscard]] const std::string& text() const { return text_; }

  // Throws unless it computes its collective, has no race and cannot deadlock. It needs no Session.
  void check() const { static_cast<void>(keeps_order()); }
  // Checks, and says whether operands stay in rank order. If not, it serves only operations that commute.
  [[nodiscard]] bool keeps_order() const {
    bool keeps = false;
    detail::check(entry::baton_check_algorithm(text_.data(), text_.size(), &keeps));
    return keeps;
  }

  // Checks, and writes a file for BATON_COLLECTIVE_FILES.
  void save(const std::string& path) const {
    check();
    if (!(std::ofstream(path) << text_ << std::flush)) throw Error(MPI_ERR_IO, "baton::save: cannot write " + path);
  }

  // Checks, and makes it serve the communicator's later calls, of the C API too. Every rank calls this with the same
  // algorithm, or all throw.
  void register_with(MPI_Comm comm) const {
    detail::check(entry::baton_register_algorithm(comm, text_.data(), text_.size()));
  }
  void register_with(const Communicator& comm) const { register_with(comm.native()); }

 private:
  explicit Algorithm(std::string text) : text_(std::move(text)) {}

  std::string text_;
  std::optional<int> rank_;  // whose steps the text ends with
};

}  // namespace v1
}  // namespace baton

// An algorithm that a user wrote: every rank's steps, over chunks of three buffers. docs/algorithms.md has the rules.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "collective/call.hpp"

namespace baton::collective::custom {

inline constexpr int kMostRanks = 1024;
// Bounds the proof's time and memory: the chunks of all buffers of all ranks, and the chunks that all steps name.
inline constexpr std::size_t kMostChunks = 1 << 22;

enum class Space : std::uint8_t { kInput, kOutput, kScratch };

struct Range {
  Space space = Space::kInput;
  std::size_t first = 0;
  std::size_t count = 0;  // 0 where a step has no such operand

  [[nodiscard]] std::size_t end() const { return first + count; }
  friend bool operator==(const Range&, const Range&) = default;
};

struct Instruction {
  enum class Type : std::uint8_t { kSend, kReceive, kWait, kCopy, kReduce };

  Type type = Type::kWait;
  int peer = 0;
  Range left{};  // what a send or a copy reads, or a reduction's first operand
  Range right{};
  Range result{};  // what a receive, copy or reduction writes
};

struct Program {
  std::string name = "unnamed";
  Pattern pattern = Pattern::kBarrier;
  int ranks = 0;
  int chunks = 1;  // in a block
  int root = 0;
  std::size_t least_bytes = 0;  // of a block
  std::size_t most_bytes = std::numeric_limits<std::int64_t>::max();
  std::vector<std::vector<Instruction>> steps;  // by rank

  [[nodiscard]] bool has_root() const;
  [[nodiscard]] bool reduces() const;
  // How many blocks a rank's input or output has.
  [[nodiscard]] int blocks(Space space, int rank) const;
  // How many chunks a buffer has. Scratch has as many as the rank's steps need.
  [[nodiscard]] std::size_t length(Space space, int rank) const;
};

// Throws an Error that names the line. It checks the grammar and the head; prove() checks the steps.
Program parse(std::string_view text);
// What parse() reads, in one spelling.
std::string text_of(const Program& program);
std::string text_of(const Instruction& instruction);
std::string text_of(const Range& range);

// What a proof finds out along the way.
struct Findings {
  bool keeps_order = true;          // operands stay in rank order, so the operation need not commute
  std::vector<bool> safe_in_place;  // by rank: it is done with each chunk of input before it writes the same of output
};

// Throws an Error that names the rank and the step, unless the program computes its collective, gives all ranks of an
// allreduce the same bits, has no race and cannot deadlock.
Findings prove(const Program& program);

}  // namespace baton::collective::custom

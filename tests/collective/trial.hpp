// One collective call for every rank of a team, with random data, and its result worked out the naive way.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "collective/collective.hpp"
#include "support/world.hpp"

namespace baton::collective {

void set_setting(std::string_view name, std::string_view text);
std::uint64_t counted(std::string_view name);

// A team for each of `members`, which are ranks of the world, in that order.
std::vector<os::Ref<Team>> make_teams(testing::World& world, const std::vector<message::PeerId>& members);
std::vector<os::Ref<Team>> whole_teams(testing::World& world);

// An element is two 32-bit words.
enum class Arithmetic : std::uint8_t {
  kIntegerSum,
  kFloatSum,     // the reference folds in rank order, so it holds only where the algorithm does
  kComposition,  // of maps x -> a x + b: an upcall that does not commute
};

struct Recipe {
  Pattern pattern = Pattern::kBarrier;
  int ranks = 1;
  std::size_t elements = 0;  // of a block; the most, if they vary
  int root = 0;
  bool varying = false;
  bool in_place = false;
  Arithmetic arithmetic = Arithmetic::kIntegerSum;
  bool gaps = false;  // whether some ranks keep their data in every other word

  // The rest at random, within what the pattern allows.
  static Recipe random(std::mt19937& random, Pattern pattern, int ranks, std::size_t elements);
  [[nodiscard]] std::string describe() const;
};

class Trial {
 public:
  Trial(const Recipe& recipe, std::uint32_t seed);

  [[nodiscard]] const Call& call(int rank) const { return ranks_[rank].call; }
  // Whether the result is right, and the input and all gaps are as they were.
  [[nodiscard]] bool is_right(int rank) const { return ranks_[rank].memory == ranks_[rank].expected; }
  [[nodiscard]] std::vector<std::uint32_t> result(int rank) const { return read(ranks_[rank].out[0]); }
  // Puts the inputs back.
  void reset();

 private:
  using Words = std::vector<std::uint32_t>;

  struct Rank {
    Words memory;
    Words initial;
    Words expected;
    std::vector<Buffer> in;
    std::vector<Buffer> out;
    Call call;
  };

  void lay_out(int rank, std::mt19937& random);
  [[nodiscard]] std::size_t elements(int from, int to) const;
  [[nodiscard]] Words expected_block(int rank, int block) const;
  [[nodiscard]] Words fold(int count, int block) const;
  static Words read(const Buffer& buffer);

  Recipe recipe_;
  std::uint32_t seed_;
  Reduction reduction_;
  os::Ref<const Upcall> upcall_;
  datatype::LayoutRef spaced_word_;
  std::vector<Rank> ranks_;
};

inline constexpr std::array kPatternsOfTrials{Pattern::kBarrier, Pattern::kBroadcast,    Pattern::kGather,
                                              Pattern::kScatter, Pattern::kAllgather,    Pattern::kAlltoall,
                                              Pattern::kReduce,  Pattern::kAllreduce,    Pattern::kReduceScatter,
                                              Pattern::kScan,    Pattern::kExclusiveScan};

}  // namespace baton::collective

// Shared slots, where the ranks of a close-knit team meet without messages.
//
// A blocking call takes one turn. Each rank posts its operand and a word that says what it is doing, and then reads
// the slots of the ranks that it needs. Turns alternate between two slots per rank, so a rank may post as soon as all
// have posted in the turn before: they have then finished reading the one before that.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "collective/call.hpp"
#include "collective/choice.hpp"
#include "collective/node/annex.hpp"
#include "collective/team.hpp"

namespace baton::collective {

class Board {
 public:
  // The most that a rank can post.
  static constexpr std::size_t kCapacity = 512;

  // How far one rank has come in staged reductions, in steps since the board was made.
  struct alignas(2 * os::kCacheLine) Progress {
    std::atomic<std::uint64_t> written;
    std::atomic<std::uint64_t> reduced;
    std::atomic<std::uint64_t> collected;
    std::atomic<int> core;  // where it last waited
  };

  // How much of its plot must be zero at first.
  static std::size_t header_size(int ranks) { return cells_size(ranks) + ranks * sizeof(Progress); }
  // How much each rank posts: its operand, or a block for each other rank.
  static std::size_t post_size(Pattern pattern, std::size_t bytes, int ranks) {
    const bool deals =
        pattern == Pattern::kScatter || pattern == Pattern::kAlltoall || pattern == Pattern::kReduceScatter;
    return deals ? bytes * (ranks - 1) : bytes;
  }

  Board(Team& team, Plot plot);

  // The whole of a call with equal blocks of `bytes`, whose posts fit.
  void run(const Call& call, std::size_t bytes);
  // Takes a turn for a call whose data goes another way. Returns whether every rank is `willing`.
  bool vote(const Call& call, std::size_t bytes, bool willing);

  [[nodiscard]] Progress& progress(int rank) const { return progress_[rank]; }
  void wake_all() const {
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != rank_) engine_.wake(peers_[rank]);
    }
  }

 private:
  // Two ranks' cells share a line: a rank that gets it to post finds the other's post there too.
  struct Cell {
    std::array<std::byte, 12> data;  // a larger post goes to the rank's sheet
    std::atomic<std::uint32_t> word;
  };
  using Sheet = std::array<std::byte, kCapacity>;

  // The low bits of a word count turns. Ranks are never more than two turns apart.
  static constexpr std::uint32_t kTurnMask = 7;

  static std::size_t cells_size(int ranks) { return os::round_up(ranks * 2 * sizeof(Cell), alignof(Progress)); }
  [[nodiscard]] Cell& cell(int rank, std::uint32_t turn) const { return cells_[2 * rank + turn % 2]; }
  [[nodiscard]] std::byte* slot(int rank) const;
  [[nodiscard]] std::size_t offset_for(int reader, int writer) const;

  void begin_turn(const Call& call, std::size_t bytes, std::size_t post_size);
  void post();
  void post_blocks(const Blocks& blocks);
  std::uint32_t await_word(int rank, std::uint32_t turn);
  [[nodiscard]] bool has_posted(int rank, std::uint32_t turn) const;
  bool give_way_until(int rank, std::uint32_t turn);
  void wait_for(int rank, std::uint32_t turn);
  const std::byte* await(int rank);
  void await_all();
  void collect(const Blocks& out, bool dealt, const Buffer& own);
  void fold(const Call& call, int count, bool dealt);
  void meet(const Call& call);
  [[noreturn]] void fail_against(int rank);

  Team& team_;
  message::Engine& engine_;
  const message::PeerId* peers_;
  int rank_;
  int size_;
  int spins_;  // before a wait turns to the engine
  Plot plot_;
  Cell* cells_;
  Progress* progress_;
  Sheet* sheets_;

  std::uint32_t turn_ = 0;
  std::uint32_t word_ = 0;  // what all ranks should post in this turn
  std::size_t bytes_ = 0;
  std::size_t post_size_ = 0;
  bool all_posted_ = true;   // in this turn, as far as this rank has seen
  bool suspicious_ = false;  // the last turn has shown a word that differs
};

}  // namespace baton::collective

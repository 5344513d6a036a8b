// How large blocking calls move through the stages of a node's ranks, piece by piece.
//
// In each step a rank writes a piece into a lane for each reader, then consumes the pieces written for it, and then,
// if results travel, collects the results that others have left in lanes. Counters on the board say how far each has
// come. A stage holds a few steps, so ranks need not keep in step exactly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "collective/node/board.hpp"
#include "collective/shape.hpp"

namespace baton::collective {

class Conveyor {
 public:
  // Ranks that run at once keep their lanes in cache. Ranks that take turns do as much as they can in a turn.
  static std::size_t lane_size(const Shape& shape) {
    return (shape.crowded ? Annex::kStageSize / 2 : 128 << 10) / shape.ranks / os::kCacheLine * os::kCacheLine;
  }

  Conveyor(message::Engine& engine, Board& board, std::span<Annex* const> annexes, int rank, const Shape& shape)
      : engine_(engine),
        board_(board),
        annexes_(annexes),
        rank_(rank),
        size_(shape.ranks),
        depth_(shape.crowded ? 2 : 3),
        lane_size_(lane_size(shape)),
        first_(board.progress(rank).collected.load(std::memory_order_relaxed)) {}

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] std::size_t lane_size() const { return lane_size_; }

  // In the writer's stage. With the writer as its reader, a lane is free for other uses.
  [[nodiscard]] std::byte* lane(int writer, int reader, std::uint64_t step) const {
    return annexes_[writer]->stage.data() + ((first_ + step) % depth_ * size_ + reader) * lane_size_;
  }
  // Two ranks swap lanes on every lap, so that each writes the lines that it last read, which are in its own cache.
  [[nodiscard]] std::byte* swapped_lane(int writer, int reader, std::uint64_t step) const {
    return (first_ + step) / depth_ % 2 == 0 ? lane(writer, reader, step) : lane(reader, writer, step);
  }

  // `work` has write(step), consume(step) and collect(step), and says whether it collects().
  template <class Work>
  void run(const Work& work, std::uint64_t steps) {
    annexes_[rank_]->stage_visitors.store(size_ - 1, std::memory_order_relaxed);  // none leaves before the first write
    std::uint64_t written = 0;
    std::uint64_t consumed = 0;
    std::uint64_t collected = 0;
    const auto can_write = [&] {
      if (written == steps || written >= collected + depth_) return false;
      return written < depth_ || others_reached(&Board::Progress::collected, written + 1 - depth_);
    };
    const auto can_consume = [&] {
      return consumed < written && others_reached(&Board::Progress::written, consumed + 1);
    };
    const auto can_collect = [&] {
      return collected < consumed && (!work.collects() || others_reached(&Board::Progress::consumed, collected + 1));
    };
    while (collected < steps) {
      engine_.wait_until([&] { return can_write() || can_consume() || can_collect(); });
      if (can_write()) {
        work.write(written);
        publish(&Board::Progress::written, ++written);
      }
      if (can_consume()) {
        work.consume(consumed);
        publish(&Board::Progress::consumed, ++consumed);
      }
      if (can_collect()) {
        if (work.collects()) work.collect(collected);
        publish(&Board::Progress::collected, ++collected);
      }
    }
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != rank_) annexes_[rank]->stage_visitors.fetch_sub(1, std::memory_order_release);
    }
    board_.wake_all();
  }

 private:
  using Counter = std::atomic<std::uint64_t> Board::Progress::*;

  [[nodiscard]] bool others_reached(Counter counter, std::uint64_t steps) const {
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != rank_ && (board_.progress(rank).*counter).load(std::memory_order_acquire) < first_ + steps)
        return false;
    }
    return true;
  }
  void publish(Counter counter, std::uint64_t steps) const {
    (board_.progress(rank_).*counter).store(first_ + steps, std::memory_order_release);
    board_.wake_all();
  }

  message::Engine& engine_;
  Board& board_;
  std::span<Annex* const> annexes_;
  int rank_;
  int size_;
  std::uint64_t depth_;  // steps that a stage holds
  std::size_t lane_size_;
  std::uint64_t first_;  // steps of earlier calls
};

}  // namespace baton::collective

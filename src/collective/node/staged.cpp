#include "collective/node/staged.hpp"

#include <algorithm>
#include <array>

#include "collective/node/conveyor.hpp"
#include "collective/team_state.hpp"
#include "collective/workspace.hpp"
#include "os/settings.hpp"

namespace baton::collective {
namespace {

os::Counter staged_calls("staged_collectives", "Collectives that went through the ranks' shared stages.");

// Holds this process's stage against its other threads.
class StageHold {
 public:
  StageHold(message::Engine& engine, Annex& annex)
      : annex_(annex), held_(!annex.stage_taken.exchange(true, std::memory_order_acquire)) {
    // They have all that they need in order to finish.
    if (held_) engine.wait_until([&] { return annex.stage_visitors.load(std::memory_order_acquire) == 0; });
  }
  StageHold(const StageHold&) = delete;
  StageHold& operator=(const StageHold&) = delete;
  ~StageHold() {
    if (held_) annex_.stage_taken.store(false, std::memory_order_release);
  }
  explicit operator bool() const { return held_; }

 private:
  Annex& annex_;
  bool held_;
};

// Of a stream.
struct Range {
  std::size_t offset = 0;
  std::size_t bytes = 0;

  [[nodiscard]] Range piece(std::size_t size, std::uint64_t index) const {
    const std::size_t skipped = std::min(bytes, index * size);
    return {offset + skipped, std::min(size, bytes - skipped)};
  }
};

memory::Stores stores_for(Board& board) {
  return board.sharing_is_dear() ? memory::Stores::kStreaming : memory::Stores::kCached;
}

void write_piece(const Buffer& from, Range piece, std::byte* lane, memory::Stores stores = memory::Stores::kCached) {
  datatype::pack(from, piece.offset, {lane, piece.bytes}, stores);
}

void read_piece(const std::byte* lane, const Buffer& to, Range piece) {
  if (!to.plain()) return datatype::unpack({lane, piece.bytes}, to, piece.offset);
  memory::copy(to.base + piece.offset, lane, piece.bytes);
}

// A broadcast, allgather or all-to-all.
class Exchange {
 public:
  Exchange(const Conveyor& conveyor, Board& board, const Call& call)
      : conveyor_(conveyor),
        call_(call),
        rank_(conveyor.rank()),
        deals_(call.pattern == Pattern::kAlltoall || conveyor.size() == 2),
        stores_(conveyor.size() == 2 ? stores_for(board) : memory::Stores::kCached) {}

  [[nodiscard]] std::uint64_t steps(std::size_t bytes) const { return (bytes - 1) / conveyor_.lane_size() + 1; }

  void write(std::uint64_t step) const {
    if (!writes(rank_)) return;
    for (int reader = 0; reader < conveyor_.size(); ++reader) {
      const Buffer block = call_.pattern == Pattern::kBroadcast ? call_.out.one() : call_.in[reader];
      if (deals_ == (reader != rank_)) write_piece(block, piece_of(block, step), lane(rank_, reader, step), stores_);
    }
    if (call_.pattern != Pattern::kBroadcast && !call_.in_place) copy_own(step);
  }

  void consume(std::uint64_t step) const {
    for (int writer = 0; writer < conveyor_.size(); ++writer) {
      if (writer == rank_ || !writes(writer)) continue;
      read_piece(lane(writer, rank_, step), call_.out[writer], piece_of(call_.out[writer], step));
    }
  }

  [[nodiscard]] static bool collects() { return false; }
  void collect(std::uint64_t /*step*/) const {}

 private:
  [[nodiscard]] bool writes(int rank) const { return call_.pattern != Pattern::kBroadcast || rank == call_.root; }
  [[nodiscard]] Range piece_of(const Buffer& block, std::uint64_t step) const {
    return Range{0, block.bytes}.piece(conveyor_.lane_size(), step);
  }
  [[nodiscard]] std::byte* lane(int writer, int reader, std::uint64_t step) const {
    return deals_ ? conveyor_.swapped_lane(writer, reader, step) : conveyor_.lane(writer, writer, step);
  }

  // Piece by piece, while an allgather's input is still in cache.
  void copy_own(std::uint64_t step) const {
    const Buffer from = call_.in[rank_];
    const Range piece = piece_of(from, step);
    if (from.plain()) {
      read_piece(from.base + piece.offset, call_.out[rank_], piece);
    } else if (step == 0) {
      datatype::copy(from, call_.out[rank_], from.bytes);
    }
  }

  const Conveyor& conveyor_;
  const Call& call_;
  int rank_;
  bool deals_;  // a piece for each reader, not one for all
  memory::Stores stores_;
};

// Each rank owns one part of the vector, and folds it straight from the other ranks' lanes.
class SlicedReduction {
 public:
  SlicedReduction(const Conveyor& conveyor, Board& board, const Call& call)
      : conveyor_(conveyor),
        call_(call),
        rank_(conveyor.rank()),
        size_(conveyor.size()),
        piece_size_(conveyor.lane_size() / call.reduction->element_size * call.reduction->element_size),
        keeps_result_(call.pattern != Pattern::kReduce || rank_ == call.root),
        root_owns_all_(call.pattern == Pattern::kReduce && size_ == 2),
        results_travel_(call.pattern != Pattern::kReduceScatter && !root_owns_all_) {
    for (int rank = 0; rank < size_; ++rank) {
      parts_[rank] = part_of(rank);
      steps_ = std::max(steps_, (parts_[rank].bytes + piece_size_ - 1) / piece_size_);
    }
    // Nothing comes back, so every line would have to be taken from the root's cache before it could be written.
    if (root_owns_all_) stores_ = stores_for(board);
  }

  [[nodiscard]] std::uint64_t steps() const { return steps_; }

  void write(std::uint64_t step) const {
    for (int owner = 0; owner < size_; ++owner) {
      if (owner != rank_) write_piece(call_.in[owner], piece_of(owner, step), lane(rank_, owner, step), stores_);
    }
  }

  void consume(std::uint64_t step) const {
    const Range piece = piece_of(rank_, step);
    if (piece.bytes == 0) return;
    const Buffer in = call_.in[rank_];
    const Buffer& out = call_.out.one();
    std::byte* const spare = conveyor_.lane(rank_, rank_, 0);
    std::byte* const own = in.plain() ? in.base + piece.offset : conveyor_.lane(rank_, rank_, 1);
    if (!in.plain()) write_piece(in, piece, own);
    const auto operand = [&](int rank) { return rank == rank_ ? own : lane(rank, rank_, step); };

    // An in-place reduce-scatter shifts its result, which may then overlap the operand.
    const bool straight_out =
        keeps_result_ && out.plain() && !(call_.in_place && call_.pattern == Pattern::kReduceScatter);
    std::byte* const result = straight_out ? out.base + piece.offset : spare;
    for (int rank = 1; rank < size_; ++rank) {
      combine(*call_.reduction, rank + 1 == size_ ? result : spare, rank == 1 ? operand(0) : spare, operand(rank),
              piece.bytes);
    }
    if (results_travel_) memory::copy(result_lane(rank_, step), result, piece.bytes);
    if (keeps_result_ && !straight_out) read_piece(result, out, piece);
  }

  [[nodiscard]] bool collects() const { return keeps_result_ && results_travel_; }
  void collect(std::uint64_t step) const {
    for (int owner = 0; owner < size_; ++owner) {
      if (owner != rank_) read_piece(result_lane(owner, step), call_.out.one(), piece_of(owner, step));
    }
  }

 private:
  [[nodiscard]] Range part_of(int rank) const {
    if (call_.pattern == Pattern::kReduceScatter) return {0, call_.in[rank].bytes};
    const std::size_t bytes = call_.in.one().bytes;
    if (root_owns_all_) return {0, rank == call_.root ? bytes : 0};
    const std::size_t start = cut_point(bytes, call_.reduction->element_size, size_, rank);
    return {start, cut_point(bytes, call_.reduction->element_size, size_, rank + 1) - start};
  }
  [[nodiscard]] Range piece_of(int owner, std::uint64_t step) const { return parts_[owner].piece(piece_size_, step); }

  [[nodiscard]] std::byte* lane(int writer, int owner, std::uint64_t step) const {
    // Between two ranks, a result has already brought the lane back to its writer.
    const bool swaps = size_ > 2 || call_.pattern == Pattern::kReduceScatter;
    return swaps ? conveyor_.swapped_lane(writer, owner, step) : conveyor_.lane(writer, owner, step);
  }
  // A result replaces an operand that its owner has just read.
  [[nodiscard]] std::byte* result_lane(int owner, std::uint64_t step) const {
    return lane((owner + 1) % size_, owner, step);
  }

  const Conveyor& conveyor_;
  const Call& call_;
  int rank_;
  int size_;
  std::size_t piece_size_;  // as many whole elements as a lane holds
  bool keeps_result_;
  bool root_owns_all_;  // with one other rank, slicing would only add copies
  bool results_travel_;
  memory::Stores stores_ = memory::Stores::kCached;
  std::uint64_t steps_ = 0;
  std::array<Range, kCrowdedDomain> parts_;  // by rank
};

}  // namespace

bool suits_stage(const Problem& problem, const Shape& shape) {
  // Below this, messages cost fewer meetings.
  constexpr std::size_t kLeastBytes = 24 << 10;
  switch (problem.pattern) {
    case Pattern::kReduce:
    case Pattern::kAllreduce:
      return problem.bytes >= kLeastBytes;
    case Pattern::kReduceScatter:
    case Pattern::kAllgather:
    case Pattern::kAlltoall:
      return problem.bytes * shape.ranks >= kLeastBytes;
    case Pattern::kBroadcast:  // it is written once for many readers
      return shape.ranks > 2 && problem.bytes >= kLeastBytes;
    default:
      return false;
  }
}

bool run_staged(Team& team, Board& board, const Call& call, std::size_t bytes) {
  TeamState& state = team.state();
  const StageHold hold(team.engine(), state.annex);
  const bool on_host = call.in[0].kind == memory::Kind::kHost && call.out[0].kind == memory::Kind::kHost;
  const bool element_fits =
      call.reduction == nullptr || call.reduction->element_size <= Conveyor::lane_size(state.shape);
  if (!board.vote(call, bytes, hold && on_host && element_fits)) return false;

  staged_calls.add();
  Conveyor conveyor(team.engine(), board, state.member_annexes(team), team.rank(), state.shape);
  if (call.reduction != nullptr) {
    const SlicedReduction reduction(conveyor, board, call);
    conveyor.run(reduction, reduction.steps());
  } else {
    const Exchange exchange(conveyor, board, call);
    conveyor.run(exchange, exchange.steps(bytes));
  }
  return true;
}

}  // namespace baton::collective

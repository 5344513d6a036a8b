#include "collective/node/staged.hpp"

#include <algorithm>
#include <array>

#include "collective/node/board.hpp"
#include "collective/team_state.hpp"
#include "collective/workspace.hpp"
#include "os/settings.hpp"

namespace baton::collective {
namespace {

os::Counter staged_reductions("staged_reductions", "Reductions that went through the ranks' shared stages.");

struct Geometry {
  // Ranks that run at once keep their lanes in cache. Ranks that take turns do as much as they can in a turn.
  explicit Geometry(const Shape& shape)
      : depth(shape.crowded ? 2 : 3),
        lane((shape.crowded ? 1 << 20 : 128 << 10) / shape.ranks / os::kCacheLine * os::kCacheLine) {
  }

  std::uint64_t depth;  // steps that a stage holds
  std::size_t lane;     // bytes
};

// Holds this process's stage against its other threads.
class StageHold {
 public:
  explicit StageHold(Annex& annex)
      : annex_(annex), held_(!annex.stage_taken.exchange(true, std::memory_order_acquire)) {}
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

class Pipeline {
 public:
  Pipeline(Team& team, Board& board, const Call& call)
      : engine_(team.engine()),
        board_(board),
        call_(call),
        annexes_(team.state().member_annexes(team)),
        rank_(team.rank()),
        size_(team.size()),
        geometry_(team.state().shape),
        piece_(geometry_.lane / call.reduction->element_size * call.reduction->element_size),
        keeps_result_(call.pattern != Pattern::kReduce || rank_ == call.root),
        root_owns_all_(call.pattern == Pattern::kReduce && size_ == 2),
        mine_(board.progress(rank_)),
        first_(mine_.collected.load(std::memory_order_relaxed)) {
    std::size_t largest = 0;
    for (int rank = 0; rank < size_; ++rank) {
      parts_[rank] = part_of(rank);
      largest = std::max(largest, parts_[rank].bytes);
    }
    end_ = first_ + (largest + piece_ - 1) / piece_;
  }

  void run() {
    Annex& own = *annexes_[rank_];
    engine_.wait_until([&] { return own.stage_visitors.load(std::memory_order_acquire) == 0; });
    own.stage_visitors.store(size_ - 1, std::memory_order_relaxed);  // none leaves before it has seen the first write

    while (collected_ < end_) {
      engine_.wait_until([&] { return can_write() || can_reduce() || can_collect(); });
      if (can_write()) write();
      if (can_reduce()) reduce();
      if (can_collect()) collect();
    }
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != rank_) annexes_[rank]->stage_visitors.fetch_sub(1, std::memory_order_release);
    }
    board_.wake_all();
  }

 private:
  using Counter = std::atomic<std::uint64_t> Board::Progress::*;

  struct Range {
    std::size_t offset;  // in the stream of the input block
    std::size_t bytes;
  };

  [[nodiscard]] Range part_of(int rank) const {
    if (call_.pattern == Pattern::kReduceScatter) return {0, call_.in[rank].bytes};
    const std::size_t bytes = call_.in.one().bytes;
    if (root_owns_all_) return {0, rank == call_.root ? bytes : 0};
    const std::size_t start = cut_point(bytes, call_.reduction->element_size, size_, rank);
    return {start, cut_point(bytes, call_.reduction->element_size, size_, rank + 1) - start};
  }
  [[nodiscard]] Range piece_of(int owner, std::uint64_t step) const {
    const Range& part = parts_[owner];
    const std::size_t done = std::min(part.bytes, (step - first_) * piece_);
    return {part.offset + done, std::min(piece_, part.bytes - done)};
  }

  [[nodiscard]] std::byte* lane(int writer, int owner, std::uint64_t step) const {
    return annexes_[writer]->stage.data() + ((step - first_) % geometry_.depth * size_ + owner) * geometry_.lane;
  }
  // A result replaces an operand that its owner has just read, so the lines are already in the owner's cache.
  [[nodiscard]] std::byte* result_lane(int owner, std::uint64_t step) const {
    return lane((owner + 1) % size_, owner, step);
  }
  // A rank writes nothing for itself, which leaves it these.
  [[nodiscard]] std::byte* spare_lane(int which) const { return lane(rank_, rank_, first_ + which); }

  [[nodiscard]] bool results_travel() const { return call_.pattern != Pattern::kReduceScatter && !root_owns_all_; }
  [[nodiscard]] bool others_reached(Counter counter, std::uint64_t count) const {
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != rank_ && (board_.progress(rank).*counter).load(std::memory_order_acquire) < count) return false;
    }
    return true;
  }
  void publish(Counter counter, std::uint64_t count) const {
    (mine_.*counter).store(count, std::memory_order_release);
    board_.wake_all();
  }

  [[nodiscard]] bool can_write() const {
    if (written_ == end_ || written_ >= collected_ + geometry_.depth) return false;
    return written_ < first_ + geometry_.depth ||
           others_reached(&Board::Progress::collected, written_ + 1 - geometry_.depth);
  }
  [[nodiscard]] bool can_reduce() const {
    return reduced_ < written_ && others_reached(&Board::Progress::written, reduced_ + 1);
  }
  [[nodiscard]] bool can_collect() const {
    if (collected_ == reduced_) return false;
    return !(keeps_result_ && results_travel()) || others_reached(&Board::Progress::reduced, collected_ + 1);
  }

  void write() {
    for (int owner = 0; owner < size_; ++owner) {
      const auto [offset, bytes] = piece_of(owner, written_);
      if (owner == rank_ || bytes == 0) continue;
      datatype::pack(call_.in[owner], offset, {lane(rank_, owner, written_), bytes});
    }
    publish(&Board::Progress::written, ++written_);
  }

  void reduce() {
    if (const Range piece = piece_of(rank_, reduced_); piece.bytes != 0) reduce_piece(piece);
    publish(&Board::Progress::reduced, ++reduced_);
  }

  void reduce_piece(Range piece) const {
    const Buffer in = call_.in[rank_];
    const Buffer& out = call_.out.one();
    if (!in.plain()) datatype::pack(in, piece.offset, {spare_lane(1), piece.bytes});
    const auto operand = [&](int rank) -> const std::byte* {
      if (rank != rank_) return lane(rank, rank_, reduced_);
      return in.plain() ? in.base + piece.offset : spare_lane(1);
    };
    // An in-place reduce-scatter shifts its result, which may then overlap the operand.
    const bool straight_out = keeps_result_ && out.plain() &&
                              !(call_.in_place && call_.pattern == Pattern::kReduceScatter);
    std::byte* const result = straight_out ? out.base + piece.offset : spare_lane(0);
    const std::byte* partial = operand(0);
    for (int rank = 1; rank < size_; ++rank) {
      std::byte* const sum = rank + 1 == size_ ? result : spare_lane(0);
      combine(*call_.reduction, sum, partial, operand(rank), piece.bytes);
      partial = sum;
    }
    if (results_travel()) memory::copy(result_lane(rank_, reduced_), result, piece.bytes, memory::Stores::kCached);
    if (keeps_result_ && !straight_out) deliver(result, piece);
  }

  void collect() {
    for (int owner = 0; owner < size_ && keeps_result_ && results_travel(); ++owner) {
      const Range piece = piece_of(owner, collected_);
      if (owner != rank_ && piece.bytes != 0) deliver(result_lane(owner, collected_), piece);
    }
    publish(&Board::Progress::collected, ++collected_);
  }

  void deliver(const std::byte* result, Range piece) const {
    const Buffer& out = call_.out.one();
    if (!out.plain()) return datatype::unpack({result, piece.bytes}, out, piece.offset);
    memory::copy(out.base + piece.offset, result, piece.bytes, memory::Stores::kCached);
  }

  message::Engine& engine_;
  Board& board_;
  const Call& call_;
  std::span<Annex* const> annexes_;
  int rank_;
  int size_;
  Geometry geometry_;
  std::size_t piece_;  // as many whole elements as a lane holds
  bool keeps_result_;
  bool root_owns_all_;  // with one other rank, slicing would only add copies
  std::array<Range, kCrowdedDomain> parts_;  // NOLINT(cppcoreguidelines-pro-type-member-init): by rank

  Board::Progress& mine_;
  std::uint64_t first_;
  std::uint64_t end_ = 0;
  std::uint64_t written_ = first_;
  std::uint64_t reduced_ = first_;
  std::uint64_t collected_ = first_;
};

}  // namespace

bool suits_stage(const Problem& problem, const Shape& shape) {
  // Below this, messages through one rank cost fewer meetings.
  constexpr std::size_t kLeastBytes = 24 << 10;
  if (problem.pattern == Pattern::kReduceScatter) return problem.bytes * shape.ranks >= kLeastBytes;
  return (problem.pattern == Pattern::kAllreduce || problem.pattern == Pattern::kReduce) && problem.bytes >= kLeastBytes;
}

bool run_staged(Team& team, Board& board, const Call& call, std::size_t bytes) {
  TeamState& state = team.state();
  const StageHold hold(state.annex);
  const bool on_host = call.in[0].kind == memory::Kind::kHost && call.out.one().kind == memory::Kind::kHost;
  const bool element_fits = call.reduction->element_size <= Geometry(state.shape).lane;
  if (!board.vote(call, bytes, hold && on_host && element_fits)) return false;
  staged_reductions.add();
  Pipeline(team, board, call).run();
  return true;
}

}  // namespace baton::collective

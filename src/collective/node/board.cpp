#include "collective/node/board.hpp"

#include <sched.h>

#include <cstring>
#include "os/settings.hpp"

#include "collective/collective.hpp"
#include "collective/node/watch.hpp"
#include "collective/team_state.hpp"
#include "collective/workspace.hpp"
#include "os/clock.hpp"

namespace baton::collective {
namespace {

os::Setting t_yields("BATON_T_YIELDS", os::Setting::Type::kNumber, "8", "");
os::Setting t_cspin("BATON_T_CSPIN", os::Setting::Type::kNumber, "400", "");
os::Setting t_pause("BATON_T_PAUSE", os::Setting::Type::kNumber, "1", "");
os::Setting t_spin("BATON_T_SPIN", os::Setting::Type::kNumber, "64", "");
static_assert(kCrowdedDomain * (256 + 2 * Board::kCapacity) <= Annex::kPlotSize);

inline void copy_small(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes == sizeof(std::uint64_t)) {
    std::memcpy(to, from, sizeof(std::uint64_t));
  } else if (bytes != 0) {
    std::memcpy(to, from, bytes);
  }
}

inline void put(const Buffer& from, std::byte* to, std::size_t bytes) {
  if (!from.plain()) return datatype::pack(from, 0, {to, bytes});
  copy_small(to, from.base, bytes);
}

inline void get(const std::byte* from, const Buffer& to, std::size_t bytes) {
  if (!to.plain()) return datatype::unpack({from, bytes}, to, 0);
  copy_small(to.base, from, bytes);
}

inline void copy_own(const Buffer& from, const Buffer& to) {
  if (is_same_data(from, to)) return;
  if (!from.plain()) return datatype::copy(from, to, from.bytes);
  get(from.base, to, from.bytes);
}

}  // namespace

Board::Board(Team& team, Plot plot)
    : team_(team),
      engine_(team.engine()),
      peers_(team.peers().data()),
      rank_(team.rank()),
      size_(team.size()),
      spins_(engine_.crowded() ? 0 : t_spin.number()),
      plot_(std::move(plot)),
      cells_(plot_.at<Cell>(0)),
      progress_(plot_.at<Progress>(cells_size(size_))),
      sheets_(plot_.at<Sheet>(header_size(size_))) {}

inline std::byte* Board::slot(int rank) const {
  return post_size_ <= sizeof(Cell::data) ? cell(rank, turn_).data.data() : sheets_[2 * rank + turn_ % 2].data();
}

// A rank leaves its own block out of what it deals.
inline std::size_t Board::offset_for(int reader, int writer) const { return (reader - (reader > writer)) * bytes_; }

inline bool Board::has_posted(int rank, std::uint32_t turn) const {
  return ((cell(rank, turn).word.load(std::memory_order_acquire) ^ turn) & kTurnMask) == 0;
}

// Where ranks take turns on the cores, a context switch helps only if a rank that has yet to post needs this core.
// Otherwise the rank that has the core should keep it: it is then the first to post in the next turn.
bool Board::give_way_until(int rank, std::uint32_t turn) {
  const int core = sched_getcpu();
  if (progress_[rank_].core.load(std::memory_order_relaxed) != core) progress_[rank_].core.store(core, std::memory_order_relaxed);
  const auto core_is_wanted = [&] {
    for (int other = 0; other < size_; ++other) {
      if (progress_[other].core.load(std::memory_order_relaxed) == core && !has_posted(other, turn)) return true;
    }
    return false;
  };
  for (int yields = 0; yields < t_yields.number(); ++yields) {
    for (int spins = core_is_wanted() ? 0 : t_cspin.number(); spins > 0; --spins) {
      if (has_posted(rank, turn)) return true;
      os::relax();
    }
    sched_yield();
    if (has_posted(rank, turn)) return true;
  }
  return false;
}

[[gnu::noinline]] void Board::wait_for(int rank, std::uint32_t turn) {
  if (engine_.crowded() && give_way_until(rank, turn)) return;
  Watch watch(team_, team_.state().calls, engine_.crowded());
  std::optional<Error> error;
  engine_.wait_until([&] {
    if (has_posted(rank, turn)) return true;
    if (!error) error = watch.poll();
    return error.has_value();
  });
  if (error) throw Error(*error);
}

inline std::uint32_t Board::await_word(int rank, std::uint32_t turn) {
  const Cell& theirs = cell(rank, turn);
  for (int spins = spins_;; --spins) {
    const std::uint32_t word = theirs.word.load(std::memory_order_acquire);  // pairs with post()
    if (((word ^ turn) & kTurnMask) == 0) return word;
    if (spins > 0) {
      for (int i = 0; i < t_pause.number(); ++i) os::relax();
    } else {
      wait_for(rank, turn);
    }
  }
}

inline void Board::begin_turn(const Call& call, std::size_t bytes, std::size_t post_size) {
  if (!all_posted_) {
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != rank_ && await_word(rank, turn_) != word_) suspicious_ = true;
    }
  }
  ++turn_;
  all_posted_ = false;
  bytes_ = bytes;
  post_size_ = post_size;
  // Sizes too large to be told apart here are compared in vote().
  const std::uint32_t size_bits = std::min<std::size_t>(bytes, 1 << 18);
  word_ = (turn_ & kTurnMask) | static_cast<std::uint32_t>(call.pattern) << 3 | call.root << 7 | size_bits << 13;
}

inline void Board::post() {
  cell(rank_, turn_).word.store(word_, std::memory_order_release);
  wake_all();
}

inline void Board::post_blocks(const Blocks& blocks) {
  for (int rank = 0; rank < size_; ++rank) {
    if (rank != rank_) put(blocks[rank], slot(rank_) + offset_for(rank, rank_), bytes_);
  }
}

inline const std::byte* Board::await(int rank) {
  if (await_word(rank, turn_) != word_) [[unlikely]] {
    fail_against(rank);
  }
  return slot(rank);
}

inline void Board::await_all() {
  for (int rank = 0; rank < size_; ++rank) {
    if (rank != rank_) await(rank);
  }
  all_posted_ = true;
}

void Board::fail_against(int rank) {
  if (const std::optional<Error> error = find_mismatch(team_, team_.state().calls, peers_[rank])) throw Error(*error);
  fail(Cause::kMismatch, "rank {} is not in the same collective call as rank {}", rank, rank_);
}

inline void Board::collect(const Blocks& out, bool dealt, const Buffer& own) {
  copy_own(own, out[rank_]);
  for (int rank = 0; rank < size_; ++rank) {
    if (rank != rank_) get(await(rank) + (dealt ? offset_for(rank_, rank) : 0), out[rank], bytes_);
  }
  all_posted_ = true;
}

// Folds the operands of the first `count` ranks.
inline void Board::fold(const Call& call, int count, bool dealt) {
  alignas(os::kCacheLine) Sheet own;  // NOLINT(cppcoreguidelines-pro-type-member-init): written before it is read
  alignas(os::kCacheLine) Sheet sum;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  put(dealt ? call.in[rank_] : call.in.one(), own.data(), bytes_);
  const auto operand = [&](int rank) -> const std::byte* {
    return rank == rank_ ? own.data() : await(rank) + (dealt ? offset_for(rank_, rank) : 0);
  };
  const std::byte* partial = operand(0);
  for (int rank = 1; rank < count; ++rank) {
    const std::byte* next = operand(rank);
    if (bytes_ != 0) combine(*call.reduction, sum.data(), partial, next, bytes_);
    partial = sum.data();
  }
  get(partial, call.out.one(), bytes_);
  all_posted_ = count == size_;
}

inline void Board::meet(const Call& call) {
  const bool at_root = rank_ == call.root;
  switch (call.pattern) {
    case Pattern::kBarrier:
      post();
      return await_all();
    case Pattern::kBroadcast:
      if (at_root) put(call.out.one(), slot(rank_), bytes_);
      post();
      if (!at_root) get(await(call.root), call.out.one(), bytes_);
      return;
    case Pattern::kScatter:
      if (at_root) post_blocks(call.in);
      post();
      if (at_root) return copy_own(call.in[rank_], call.out.one());
      return get(await(call.root) + offset_for(rank_, call.root), call.out.one(), bytes_);
    case Pattern::kAlltoall:
      post_blocks(call.in);
      post();
      return collect(call.out, true, call.in[rank_]);
    case Pattern::kReduceScatter:
      post_blocks(call.in);
      post();
      return fold(call, size_, true);
    default:
      break;
  }
  put(call.in.one(), slot(rank_), bytes_);
  post();
  if (call.pattern == Pattern::kAllreduce || (call.pattern == Pattern::kReduce && at_root)) {
    fold(call, size_, false);
  } else if (call.pattern == Pattern::kAllgather || (call.pattern == Pattern::kGather && at_root)) {
    collect(call.out, false, call.in.one());
  } else if (call.pattern == Pattern::kScan) {
    fold(call, rank_ + 1, false);
  } else if (call.pattern == Pattern::kExclusiveScan && rank_ > 0) {
    fold(call, rank_, false);
  }
}

void Board::run(const Call& call, std::size_t bytes) {
  begin_turn(call, bytes, post_size(call.pattern, bytes, size_));
  meet(call);
  if (suspicious_) [[unlikely]] {
    suspicious_ = false;
    audit(team_);
  }
}

bool Board::vote(const Call& call, std::size_t bytes, bool willing) {
  const std::uint64_t mine = bytes << 1 | static_cast<std::uint64_t>(willing);
  begin_turn(call, bytes, sizeof mine);
  std::memcpy(slot(rank_), &mine, sizeof mine);
  post();
  for (int rank = 0; rank < size_; ++rank) {
    if (rank == rank_) continue;
    std::uint64_t theirs = 0;
    std::memcpy(&theirs, await(rank), sizeof theirs);
    if (theirs >> 1 != bytes) fail_against(rank);
    willing = willing && (theirs & 1) != 0;
  }
  all_posted_ = true;
  return willing;
}

}  // namespace baton::collective

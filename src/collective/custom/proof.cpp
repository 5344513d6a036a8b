// Runs a program once on symbols in place of data.
//
// One run stands for all: messages pair up in the order in which they start, whatever the timing, and a rank that
// touches no chunk in flight computes the same whenever they land. Sends are taken to need their receives, as long
// ones do. A chunk keeps its place within a block, so what holds for chunks holds for data of any length.
#include <algorithm>
#include <array>
#include <bitset>
#include <map>
#include <utility>

#include "collective/custom/program.hpp"
#include "os/ranks_text.hpp"

namespace baton::collective::custom {
namespace {

using Type = Instruction::Type;
using Ranks = std::bitset<kMostRanks>;

constexpr int kNone = -1;

// A bracketing of some ranks' contributions. Equal ones have one number; the first are the ranks' own.
struct Term {
  Ranks ranks;
  int lowest;
  int highest;
  bool in_order;  // it holds `lowest` to `highest`, from left to right
};

struct Chunk {
  int term = kNone;
  int block = 0;  // of the inputs that the term combines
  // Steps of the chunk's rank.
  int written_by = kNone;
  int receiving = kNone;
  int sending = kNone;
};

struct Rank {
  std::array<std::vector<Chunk>, 3> spaces;
  int next = 0;       // step
  int landed = 0;     // no step before this is in flight
  int unmatched = 0;  // messages that it has started, and the other rank has not
  std::vector<bool> matched;
};

// The steps that have started messages from one rank to another.
struct Line {
  std::vector<int> sends;
  std::vector<int> receives;
};

bool is_message(const Instruction& step) { return step.type == Type::kSend || step.type == Type::kReceive; }

bool overlap(const Range& one, const Range& other) {
  return one.space == other.space && std::max(one.first, other.first) < std::min(one.end(), other.end());
}

class Prover {
 public:
  explicit Prover(const Program& program) : program_(program), ranks_(program.ranks) {
    require_bounded();
    for (int rank = 0; rank < program.ranks; ++rank) {
      terms_.push_back({Ranks().set(rank), rank, rank, true});
      for (const Space space : {Space::kInput, Space::kOutput, Space::kScratch}) {
        buffer(rank, space).resize(program.length(space, rank));
      }
      int index = 0;
      for (Chunk& chunk : buffer(rank, Space::kInput)) chunk = {rank, index++ / program.chunks};
      ranks_[rank].matched.resize(program.steps[rank].size());
      for (int step = 0; step < length(rank); ++step) check_operands(rank, step);
    }
  }

  // Returns whether every result has its operands in rank order.
  bool run() {
    for (int rank = program_.ranks - 1; rank >= 0; --rank) ready_.push_back(rank);
    while (!ready_.empty()) {
      const int rank = ready_.back();
      ready_.pop_back();
      advance(rank);
    }
    for (int rank = 0; rank < program_.ranks; ++rank) {
      if (ranks_[rank].unmatched != 0) explain_stall(rank);
    }
    bool in_order = true;
    for (int rank = 0; rank < program_.ranks; ++rank) in_order &= check_results(rank);
    return in_order;
  }

 private:
  std::vector<Chunk>& buffer(int rank, Space space) { return ranks_[rank].spaces[static_cast<int>(space)]; }
  std::span<Chunk> chunks(int rank, const Range& range) {
    return std::span(buffer(rank, range.space)).subspan(range.first, range.count);
  }
  [[nodiscard]] int length(int rank) const { return static_cast<int>(program_.steps[rank].size()); }
  [[nodiscard]] std::string name(int rank, int step) const {
    return fmt::format("step {} of rank {} ({})", step + 1, rank, text_of(program_.steps[rank][step]));
  }
  [[noreturn]] void reject(int rank, int step, std::string_view fault) const {
    fail(Cause::kArgument, "{} {}", name(rank, step), fault);
  }

  void require_bounded() const {
    std::size_t held = 0;
    std::size_t named = 0;
    for (int rank = 0; rank < program_.ranks; ++rank) {
      for (const Space space : {Space::kInput, Space::kOutput, Space::kScratch}) held += program_.length(space, rank);
      for (const Instruction& step : program_.steps[rank]) named += std::max(step.left.count, step.result.count);
    }
    if (std::max(held, named) > kMostChunks) {
      fail(Cause::kUnsupported, "the buffers of all ranks hold {} chunks and their steps move {}; the limit is {}",
           held, named, kMostChunks);
    }
  }

  // Equal places in blocks have equal lengths.
  [[nodiscard]] bool are_alike(const Range& one, const Range& other) const {
    return one.count == other.count && one.first % program_.chunks == other.first % program_.chunks;
  }
  [[nodiscard]] std::string unlike(const Range& one, const Range& other) const {
    if (one.count != other.count) return fmt::format("pairs {} chunks with {}", one.count, other.count);
    return fmt::format("pairs chunk {} of a block with chunk {} of another, but a chunk must keep its place",
                       one.first % program_.chunks, other.first % program_.chunks);
  }

  void check_operands(int rank, int index) {
    const Instruction& step = program_.steps[rank][index];
    for (const Range& range : {step.left, step.right, step.result}) {
      const std::size_t room = buffer(rank, range.space).size();
      if (range.count != 0 && range.end() > room) {
        reject(rank, index, fmt::format("names {}, but that buffer has {} chunks there", text_of(range), room));
      }
    }
    if (step.result.count != 0 && step.result.space == Space::kInput) reject(rank, index, "writes to the input");
    if (is_message(step) && step.peer == rank) reject(rank, index, "names its own rank; use a copy");
    if (step.type == Type::kReduce && !program_.reduces()) reject(rank, index, "has no operation in this collective");
    for (const Range& operand : {step.left, step.right}) {
      if (is_message(step) || operand.count == 0) continue;
      if (!are_alike(operand, step.result)) reject(rank, index, unlike(operand, step.result));
      if (operand != step.result && overlap(operand, step.result)) reject(rank, index, "overwrites part of an operand");
    }
  }

  void check_access(int rank, int index, const Range& range, bool writes) {
    std::size_t number = range.first;
    for (const Chunk& chunk : chunks(rank, range)) {
      const int rival = writes && chunk.receiving == kNone ? chunk.sending : chunk.receiving;
      if (rival != kNone || (!writes && chunk.term == kNone)) {
        const std::string what = text_of(Range{range.space, number, 1});
        if (rival == kNone) reject(rank, index, fmt::format("reads {}, which nothing has written", what));
        reject(rank, index, fmt::format("races with {} for {}; a wait must come between", name(rank, rival), what));
      }
      ++number;
    }
  }

  // Until the rank must wait. The end of its steps is a wait too.
  void advance(int rank) {
    Rank& state = ranks_[rank];
    for (; state.next < length(rank); ++state.next) {
      const Instruction& step = program_.steps[rank][state.next];
      if (step.type == Type::kWait) {
        if (state.unmatched != 0) return;
        land(rank);
        continue;
      }
      check_access(rank, state.next, step.left, false);
      check_access(rank, state.next, step.right, false);
      check_access(rank, state.next, step.result, true);
      is_message(step) ? start_message(rank, state.next) : compute(rank, state.next);
    }
  }

  void land(int rank) {
    for (Rank& state = ranks_[rank]; state.landed < state.next; ++state.landed) {
      const Instruction& step = program_.steps[rank][state.landed];
      for (Chunk& chunk : chunks(rank, step.left)) chunk.sending = kNone;
      for (Chunk& chunk : chunks(rank, step.result)) chunk.receiving = kNone;
    }
  }

  void start_message(int rank, int index) {
    const Instruction& step = program_.steps[rank][index];
    for (Chunk& chunk : chunks(rank, step.left)) chunk.sending = index;
    for (Chunk& chunk : chunks(rank, step.result)) chunk.receiving = index;

    const bool sends = step.type == Type::kSend;
    const auto [sender, receiver] = sends ? std::pair(rank, step.peer) : std::pair(step.peer, rank);
    Line& line = lines_[{sender, receiver}];
    std::vector<int>& own = sends ? line.sends : line.receives;
    const std::size_t number = own.size();
    own.push_back(index);
    if (number >= std::min(line.sends.size(), line.receives.size())) {
      ++ranks_[rank].unmatched;
      return;
    }
    deliver(sender, line.sends[number], receiver, line.receives[number]);
    if (--ranks_[step.peer].unmatched == 0) ready_.push_back(step.peer);
  }

  void deliver(int sender, int send, int receiver, int receive) {
    const Range& from = program_.steps[sender][send].left;
    const Range& to = program_.steps[receiver][receive].result;
    if (!are_alike(from, to)) {
      reject(sender, send, fmt::format("meets {}, which {}", name(receiver, receive), unlike(from, to)));
    }
    ranks_[sender].matched[send] = ranks_[receiver].matched[receive] = true;
    for (std::size_t i = 0; i < to.count; ++i) {
      const Chunk& source = chunks(sender, from)[i];
      write(chunks(receiver, to)[i], source.term, source.block, receive);
    }
  }

  static void write(Chunk& chunk, int term, int block, int step) {
    chunk.term = term;
    chunk.block = block;
    chunk.written_by = step;
  }

  void compute(int rank, int index) {
    const Instruction& step = program_.steps[rank][index];
    for (std::size_t i = 0; i < step.result.count; ++i) {
      const Chunk& left = chunks(rank, step.left)[i];
      const int term = step.type == Type::kCopy ? left.term : combine(rank, index, left, chunks(rank, step.right)[i]);
      write(chunks(rank, step.result)[i], term, left.block, index);
    }
  }

  int combine(int rank, int index, const Chunk& left, const Chunk& right) {
    if (left.block != right.block) {
      reject(rank, index, fmt::format("combines block {} of the input with block {}", left.block, right.block));
    }
    const auto [found, is_new] = numbers_.try_emplace({left.term, right.term}, static_cast<int>(terms_.size()));
    if (!is_new) return found->second;
    const Term one = terms_[left.term];
    const Term other = terms_[right.term];
    if (const Ranks twice = one.ranks & other.ranks; twice.any()) {
      reject(rank, index, fmt::format("counts the input of {} twice", listed(twice)));
    }
    terms_.push_back({one.ranks | other.ranks, std::min(one.lowest, other.lowest), std::max(one.highest, other.highest),
                      one.in_order && other.in_order && one.highest + 1 == other.lowest});
    return found->second;
  }

  static std::string listed(const Ranks& set) {
    std::vector<int> ranks;
    for (int rank = 0; rank < kMostRanks; ++rank) {
      if (set[rank]) ranks.push_back(rank);
    }
    return os::ranks_text(ranks);
  }

  [[nodiscard]] int first_unmatched(int rank) const {
    int step = ranks_[rank].landed;
    while (!is_message(program_.steps[rank][step]) || ranks_[rank].matched[step]) ++step;
    return step;
  }
  [[nodiscard]] int awaited_by(int rank) const { return program_.steps[rank][first_unmatched(rank)].peer; }

  // Follows who waits for whom, to a rank with no steps left or round a circle.
  [[noreturn]] void explain_stall(int rank) const {
    for (std::vector<bool> seen(program_.ranks); !seen[rank]; rank = awaited_by(rank)) {
      seen[rank] = true;
      if (const int peer = awaited_by(rank); ranks_[peer].next == length(peer)) {
        reject(rank, first_unmatched(rank), fmt::format("would wait for ever: rank {} has no step to match it", peer));
      }
    }
    constexpr int kMostShown = 4;
    std::string circle = name(rank, first_unmatched(rank));
    int shown = 1;
    int other = awaited_by(rank);
    for (; other != rank && shown < kMostShown; other = awaited_by(other), ++shown) {
      circle += fmt::format(", {}", name(other, first_unmatched(other)));
    }
    fail(Cause::kArgument, "deadlock: each of these waits for the rank of the next, in a circle: {}{}", circle,
         other == rank ? "" : ", and more");
  }

  // Whose input, and which block of it, a block of the output must hold.
  [[nodiscard]] std::pair<Ranks, int> wanted(int rank, int block) const {
    const auto first = [](int count) { return Ranks().set() >> (kMostRanks - count); };
    switch (program_.pattern) {
      case Pattern::kBroadcast:
        return {Ranks().set(program_.root), 0};
      case Pattern::kScatter:
        return {Ranks().set(program_.root), rank};
      case Pattern::kGather:
      case Pattern::kAllgather:
        return {Ranks().set(block), 0};
      case Pattern::kAlltoall:
        return {Ranks().set(block), rank};
      case Pattern::kReduceScatter:
        return {first(program_.ranks), rank};
      case Pattern::kScan:
        return {first(rank + 1), 0};
      case Pattern::kExclusiveScan:
        return {first(rank), 0};
      default:
        return {first(program_.ranks), 0};
    }
  }

  bool check_results(int rank) {
    bool in_order = true;
    std::size_t number = 0;
    for (const Chunk& chunk : buffer(rank, Space::kOutput)) {
      const auto what = [&] { return text_of(Range{Space::kOutput, number, 1}); };
      if (chunk.term == kNone) fail(Cause::kArgument, "no step of rank {} writes {}", rank, what());
      const auto [ranks, block] = wanted(rank, static_cast<int>(number / program_.chunks));
      const Term& term = terms_[chunk.term];
      if (term.ranks != ranks || chunk.block != block) {
        reject(rank, chunk.written_by,
               fmt::format("leaves in {} block {} of the input of {}, where block {} of {} belongs", what(),
                           chunk.block, listed(term.ranks), block, listed(ranks)));
      }
      if (program_.pattern == Pattern::kAllreduce && chunk.term != buffer(0, Space::kOutput)[number].term) {
        reject(rank, chunk.written_by,
               fmt::format("leaves in {} a result that is combined in another order than rank 0's, so their bits "
                           "could differ",
                           what()));
      }
      in_order &= term.in_order;
      ++number;
    }
    return in_order;
  }

  const Program& program_;
  std::vector<Rank> ranks_;
  std::vector<int> ready_;
  std::map<std::pair<int, int>, Line> lines_;  // by sender and receiver
  std::vector<Term> terms_;
  std::map<std::pair<int, int>, int> numbers_;  // of terms, by their two operands
};

// Whether the rank's steps still read the input as it was given when the output lies over it.
bool is_safe_in_place(const Program& program, int rank) {
  const std::size_t own_block = static_cast<std::size_t>(rank) * program.chunks;
  const std::size_t inputs = program.length(Space::kInput, rank);
  const bool gathers = program.pattern == Pattern::kGather || program.pattern == Pattern::kAllgather;
  // Unsigned, so that a chunk of output that lies before the input wraps round to far behind it.
  const std::size_t shift = gathers ? -own_block : program.pattern == Pattern::kScatter ? own_block : 0;

  std::vector<bool> spoiled(inputs);
  std::vector<int> sent_in(inputs, kNone);  // counting the stretches between waits
  int stretch = 0;
  const auto is_intact = [&](const Range& range) {
    if (range.space != Space::kInput) return true;
    const auto first = spoiled.begin() + static_cast<std::ptrdiff_t>(range.first);
    return std::count(first, first + static_cast<std::ptrdiff_t>(range.count), true) == 0;
  };
  for (const Instruction& step : program.steps[rank]) {
    if (!is_intact(step.left) || !is_intact(step.right)) return false;
    if (step.type == Type::kWait) ++stretch;
    if (step.type == Type::kSend && step.left.space == Space::kInput) {
      std::fill_n(&sent_in[step.left.first], step.left.count, stretch);
    }
    if (step.result.space != Space::kOutput) continue;
    const Range under{Space::kInput, step.result.first + shift, step.result.count};
    if (step.type == Type::kCopy && step.left == under) continue;  // nothing moves
    for (std::size_t chunk = under.first; chunk != under.end(); ++chunk) {
      if (chunk >= inputs) continue;
      if (sent_in[chunk] == stretch) return false;
      spoiled[chunk] = true;
    }
    for (const Range& operand : {step.left, step.right}) {
      if (operand != under && !is_intact(operand)) return false;
    }
  }
  return true;
}

}  // namespace

Findings prove(const Program& program) {
  Findings findings{.keeps_order = Prover(program).run(), .safe_in_place = {}};
  for (int rank = 0; rank < program.ranks; ++rank) findings.safe_in_place.push_back(is_safe_in_place(program, rank));
  return findings;
}

}  // namespace baton::collective::custom

// Allreduce between partners at distances 1, 2, 4... Near partners come first, so each operand covers a run of ranks,
// and both partners put the lower run on the left: rank order is kept, and they get the same bits.
#include <bit>

#include "collective/algorithms/algorithms.hpp"

namespace baton::collective::algorithms {
namespace {

// A butterfly needs a power of two of players. The first ranks pair up to make it so: the odd one of a pair hands
// its operand to the even one, sits out, and is told the result.
class Butterfly {
 public:
  Butterfly(const Crew& crew, const Call& call)
      : crew_(crew),
        out_(call.out.one()),
        in_(call.in.one()),
        players_(static_cast<int>(std::bit_floor(static_cast<unsigned>(crew.size())))),
        pairs_(crew.size() - players_),
        player_(paired() ? crew.rank / 2 : crew.rank - pairs_) {}

  // `play` takes this player's operand.
  template <class Play>
  void run(Play play) {
    if (paired() && crew_.rank % 2 == 1) {
      crew_.send(crew_.rank - 1, in_);
      crew_.wait();
      crew_.receive(crew_.rank - 1, out_);
      return crew_.wait();
    }
    arrived_ = crew_.schedule.scratch(out_.bytes);
    if (paired()) absorb(crew_.rank + 1, in_, 0);
    play(paired() ? out_ : in_);
    if (paired()) crew_.send(crew_.rank + 1, out_);
    crew_.wait();
  }

  // Combines `mine` with the same range of another rank's partial result, into the output at `offset`.
  void absorb(int rank, const Buffer& mine, std::size_t offset) const {
    const Buffer theirs = slice(arrived_, 0, mine.bytes);
    crew_.receive(rank, theirs);
    crew_.wait();
    const bool lower = crew_.rank < rank;
    crew_.schedule.reduce(slice(out_, offset, mine.bytes), lower ? mine : theirs, lower ? theirs : mine);
  }

  [[nodiscard]] int players() const { return players_; }
  [[nodiscard]] int partner(int distance) const {
    const int player = player_ ^ distance;
    return player < pairs_ ? 2 * player : player + pairs_;
  }

 private:
  [[nodiscard]] bool paired() const { return crew_.rank < 2 * pairs_; }

  const Crew& crew_;
  Buffer out_;
  Buffer in_;
  Buffer arrived_;
  int players_;
  int pairs_;
  int player_;
};

}  // namespace

// Partners swap everything at each step.
void allreduce_doubling(const Crew& crew, const Call& call) {
  Butterfly butterfly(crew, call);
  butterfly.run([&](Buffer partial) {
    for (int distance = 1; distance < butterfly.players(); distance *= 2) {
      crew.send(butterfly.partner(distance), partial);
      butterfly.absorb(butterfly.partner(distance), partial, 0);
      partial = call.out.one();
    }
  });
}

// Partners split what they hold, each reducing one half; then they retrace their steps to swap the results.
void allreduce_halving(const Crew& crew, const Call& call) {
  struct Range {
    std::size_t offset;
    std::size_t bytes;
  };
  struct Split {
    int partner;
    Range kept;
    Range given;
  };
  const Buffer& out = call.out.one();
  Butterfly butterfly(crew, call);
  butterfly.run([&](Buffer partial) {
    std::pmr::vector<Split> splits(crew.schedule.resource());
    Range held{0, out.bytes};
    for (int distance = 1; distance < butterfly.players(); distance *= 2) {
      const std::size_t half = cut_point(held.bytes, call.reduction->element_size, 2, 1);
      Split split{butterfly.partner(distance), {held.offset, half}, {held.offset + half, held.bytes - half}};
      if (split.partner < crew.rank) std::swap(split.kept, split.given);
      crew.send(split.partner, slice(partial, split.given.offset, split.given.bytes));
      butterfly.absorb(split.partner, slice(partial, split.kept.offset, split.kept.bytes), split.kept.offset);
      partial = out;
      held = split.kept;
      splits.push_back(split);
    }
    for (; !splits.empty(); splits.pop_back()) {
      const Split& split = splits.back();
      crew.send(split.partner, slice(out, split.kept.offset, split.kept.bytes));
      crew.receive(split.partner, slice(out, split.given.offset, split.given.bytes));
      crew.wait();
    }
  });
}

}  // namespace baton::collective::algorithms

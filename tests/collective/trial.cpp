#include "collective/trial.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "os/settings.hpp"

namespace baton::collective {
namespace {

using enum Pattern;

class Composition final : public Upcall {
 public:
  void apply(const std::byte* left, std::byte* right, std::size_t count) const override {
    const auto* first = reinterpret_cast<const std::uint32_t*>(left);
    auto* second = reinterpret_cast<std::uint32_t*>(right);
    for (; count != 0; --count, first += 2, second += 2) {
      second[1] += second[0] * first[1];
      second[0] *= first[0];
    }
  }
};

struct PeerList : os::Counted {
  std::vector<message::PeerId> peers;
};

bool is_one_of(Pattern pattern, std::initializer_list<Pattern> patterns) {
  return std::find(patterns.begin(), patterns.end(), pattern) != patterns.end();
}

bool reduces(Pattern pattern) {
  return is_one_of(pattern, {kReduce, kAllreduce, kReduceScatter, kScan, kExclusiveScan});
}

}  // namespace

void set_setting(std::string_view name, std::string_view text) {
  const auto& all = os::settings();
  (*std::find_if(all.begin(), all.end(), [&](const os::Setting* each) { return each->name == name; }))->set(text);
}

std::uint64_t counted(std::string_view name) {
  const auto& all = os::counters();
  return (*std::find_if(all.begin(), all.end(), [&](const os::Counter* each) { return each->name == name; }))->value();
}

std::vector<os::Ref<Team>> make_teams(testing::World& world, const std::vector<message::PeerId>& members) {
  const auto list = os::make_ref<PeerList>();
  list->peers = members;
  const message::Context context = world[0].fresh_context();
  std::vector<os::Ref<Team>> teams;
  teams.reserve(members.size());
  for (const message::PeerId member : members) {
    teams.push_back(os::make_ref<Team>(world[member], context, Members{list->peers, list}, std::ssize(teams)));
  }
  return teams;
}

std::vector<os::Ref<Team>> whole_teams(testing::World& world) {
  std::vector<message::PeerId> members(world.size());
  std::iota(members.begin(), members.end(), 0);
  return make_teams(world, members);
}

Recipe Recipe::random(std::mt19937& random, Pattern pattern, int ranks, std::size_t elements) {
  const auto coin = [&] { return random() % 2 == 0; };
  Recipe recipe{pattern, ranks, elements};
  if (is_one_of(pattern, {kBroadcast, kGather, kScatter, kReduce})) recipe.root = static_cast<int>(random() % ranks);
  recipe.varying = is_one_of(pattern, {kGather, kScatter, kAllgather, kAlltoall, kReduceScatter}) && coin();
  recipe.in_place = !is_one_of(pattern, {kBarrier, kBroadcast}) && coin();
  recipe.arithmetic = coin() ? Arithmetic::kIntegerSum : Arithmetic::kComposition;
  recipe.gaps = coin();
  return recipe;
}

std::string Recipe::describe() const {
  return fmt::format("pattern {}, {} ranks, {} elements, root {}, varying {}, in place {}, arithmetic {}, gaps {}",
                     static_cast<int>(pattern), ranks, elements, root, varying, in_place, static_cast<int>(arithmetic),
                     gaps);
}

Trial::Trial(const Recipe& recipe, std::uint32_t seed)
    : recipe_(recipe),
      seed_(seed),
      upcall_(os::make_ref<Composition>()),
      spaced_word_(datatype::resized(*datatype::bytes(4), 0, 8)),
      ranks_(recipe.ranks) {
  const bool floats = recipe.arithmetic == Arithmetic::kFloatSum;
  reduction_ = Reduction::of(memory::Operator::kSum, floats ? memory::Element::kFloat : memory::Element::kUint32);
  if (recipe.arithmetic == Arithmetic::kComposition) {
    reduction_ = {.upcall = upcall_.get(), .element_size = 8, .commutative = false};
  }
  std::mt19937 random(seed);
  for (int rank = 0; rank < recipe.ranks; ++rank) lay_out(rank, random);

  for (int rank = 0; rank < recipe.ranks; ++rank) {
    Rank& mine = ranks_[rank];
    mine.expected = mine.initial = mine.memory;
    for (int block = 0; block < std::ssize(mine.out); ++block) {
      const Words words = expected_block(rank, block);
      const std::size_t start = reinterpret_cast<std::uint32_t*>(mine.out[block].base) - mine.memory.data();
      const std::size_t stride = mine.out[block].contiguous() ? 1 : 2;
      for (std::size_t i = 0; i < words.size(); ++i) mine.expected[start + i * stride] = words[i];
    }
  }
}

void Trial::reset() {
  for (Rank& rank : ranks_) std::copy(rank.initial.begin(), rank.initial.end(), rank.memory.begin());
}

// Of the block that one rank has for another. A swap in place needs it to be symmetric.
std::size_t Trial::elements(int from, int to) const {
  if (!recipe_.varying) return recipe_.elements;
  const Pattern pattern = recipe_.pattern;
  const int key = pattern == kAlltoall ? from + to : pattern == kGather || pattern == kAllgather ? from : to;
  return recipe_.elements * ((key * 7 + seed_) % 4) / 3;
}

void Trial::lay_out(int rank, std::mt19937& random) {
  const Pattern pattern = recipe_.pattern;
  const bool at_root = rank == recipe_.root;
  const int size = recipe_.ranks;
  const bool deals = pattern == kAlltoall || pattern == kReduceScatter || (pattern == kScatter && at_root);
  const bool collects = pattern == kAlltoall || pattern == kAllgather || (pattern == kGather && at_root);
  const bool gives = !is_one_of(pattern, {kBarrier, kBroadcast, kScatter});
  const bool takes = pattern != kBarrier && (at_root || !is_one_of(pattern, {kGather, kReduce}));
  const int inputs = deals ? size : gives ? 1 : 0;
  const int outputs = collects ? size : takes ? 1 : 0;

  Rank& mine = ranks_[rank];
  mine.memory.resize((inputs + outputs) * 4 * recipe_.elements + 4);
  std::uint32_t state = random();
  for (std::uint32_t& word : mine.memory) {
    state = state * 1664525 + 1013904223;
    const bool floats = recipe_.arithmetic == Arithmetic::kFloatSum;
    word = floats ? std::bit_cast<std::uint32_t>(1e6F / static_cast<float>(1 + (state >> 12))) : state | 1;
  }
  std::uint32_t* next = mine.memory.data() + 1;
  const auto take = [&](std::size_t count, bool gaps) {
    const Buffer buffer{reinterpret_cast<std::byte*>(next), 8 * count, gaps ? spaced_word_.get() : nullptr};
    next += (gaps ? 4 : 2) * count;
    return buffer;
  };
  const bool gaps_in = recipe_.gaps && random() % 2 == 0;
  const bool gaps_out = recipe_.gaps && random() % 2 == 0;
  for (int to = 0; to < inputs; ++to) mine.in.push_back(take(elements(rank, to), gaps_in));
  ++next;
  for (int from = 0; from < outputs; ++from) mine.out.push_back(take(elements(from, rank), gaps_out));

  const bool in_place = recipe_.in_place && inputs > 0 && outputs > 0;
  if (in_place && pattern == kScatter) {
    mine.out[0] = mine.in[rank];
  } else if (in_place && pattern == kReduceScatter) {
    mine.out[0] = {mine.in[0].base, mine.in[rank].bytes, mine.in[0].layout};
  } else if (in_place) {
    mine.in = inputs == outputs ? mine.out : std::vector{mine.out[rank]};
  }
  const auto blocks = [](const std::vector<Buffer>& list, bool each) {
    return each ? Blocks(list) : list.empty() ? Blocks() : Blocks(list[0]);
  };
  mine.call = {"a trial",
               pattern,
               recipe_.varying,
               in_place,
               recipe_.root,
               blocks(mine.in, deals),
               blocks(mine.out, collects),
               reduces(pattern) ? &reduction_ : nullptr};
}

Trial::Words Trial::read(const Buffer& buffer) {
  Words words(buffer.bytes / 4);
  const auto* data = reinterpret_cast<const std::uint32_t*>(buffer.base);
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = data[buffer.contiguous() ? i : 2 * i];
  return words;
}

Trial::Words Trial::fold(int count, int block) const {
  Words sum = read(ranks_[0].in[block]);
  for (int rank = 1; rank < count; ++rank) {
    Words next = read(ranks_[rank].in[block]);
    if (recipe_.arithmetic == Arithmetic::kComposition) {
      upcall_->apply(reinterpret_cast<std::byte*>(sum.data()), reinterpret_cast<std::byte*>(next.data()),
                     sum.size() / 2);
    } else if (recipe_.arithmetic == Arithmetic::kIntegerSum) {
      std::transform(sum.begin(), sum.end(), next.begin(), next.begin(), std::plus());
    } else {
      std::transform(sum.begin(), sum.end(), next.begin(), next.begin(), [](std::uint32_t left, std::uint32_t right) {
        return std::bit_cast<std::uint32_t>(std::bit_cast<float>(left) + std::bit_cast<float>(right));
      });
    }
    sum = std::move(next);
  }
  return sum;
}

Trial::Words Trial::expected_block(int rank, int block) const {
  switch (recipe_.pattern) {
    case kBroadcast:
      return read(ranks_[recipe_.root].out[0]);
    case kGather:
    case kAllgather:
      return read(ranks_[block].in[0]);
    case kScatter:
      return read(ranks_[recipe_.root].in[rank]);
    case kAlltoall:
      return read(ranks_[block].in[rank]);
    case kReduceScatter:
      return fold(recipe_.ranks, rank);
    case kScan:
      return fold(rank + 1, 0);
    case kExclusiveScan:
      return rank == 0 ? Words() : fold(rank, 0);
    default:
      return fold(recipe_.ranks, 0);
  }
}

}  // namespace baton::collective

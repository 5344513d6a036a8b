// Algorithms that users supply: their text, their proof, and what the engine makes of them.
#include <gtest/gtest.h>

#include "collective/custom/repertoire.hpp"
#include "collective/simulation.hpp"
#include "collective/team_state.hpp"
#include "support/scratch.hpp"

namespace baton::collective::custom {
namespace {

using enum Pattern;
using Type = Instruction::Type;

constexpr std::array kPatterns{kBroadcast, kGather,    kScatter,       kAllgather, kAlltoall,
                               kReduce,    kAllreduce, kReduceScatter, kScan,      kExclusiveScan};

// Writes a right program at random: chunks take detours, and operands are bracketed anyhow.
class Author {
 public:
  Author(Pattern pattern, int ranks, std::mt19937& random) : random_(random), scratch_blocks_(ranks) {
    program.pattern = pattern;
    program.ranks = ranks;
    program.chunks = 1 + below(3);
    program.root = program.has_root() ? below(ranks) : 0;
    program.steps.resize(ranks);
    shuffles_ = below(2) == 0;
    for (place_ = 0; place_ < program.chunks; place_ += count_) {
      count_ = 1 + below(program.chunks - place_);
      const std::optional<Value> total = pattern == kAllreduce ? std::optional(fold(ranks, 0)) : std::nullopt;
      for (int rank = 0; rank < ranks; ++rank) {
        for (int block = 0; block < program.blocks(Space::kOutput, rank); ++block) {
          move(total ? *total : result(rank, block), {rank, range(Space::kOutput, block)});
        }
      }
    }
  }

  // One small change, which may or may not do harm.
  void mutate() {
    std::vector<Instruction>& steps = program.steps[below(program.ranks)];
    if (steps.empty()) return;
    const auto step = steps.begin() + below(static_cast<int>(steps.size()));
    Range& operand = step->result.count != 0 && (step->left.count == 0 || below(2) == 0) ? step->result : step->left;
    switch (below(7)) {
      case 0:
        steps.erase(step);
        break;
      case 1:
        steps.insert(step, Instruction(*step));
        break;
      case 2:
        std::iter_swap(step, std::min(step + 1 + below(3), steps.end() - 1));
        break;
      case 3:
        step->peer = below(program.ranks);
        break;
      case 4:
        operand.first = below(2) == 0 ? operand.first + 1 : operand.first % program.chunks;
        break;
      case 5:
        operand = {static_cast<Space>(below(3)), operand.first % program.chunks, operand.count};
        break;
      default:
        if (step->type == Type::kReduce) std::swap(step->left, step->right);
    }
  }

  Program program;

 private:
  struct Value {
    int rank;
    Range range;
  };

  int below(int limit) { return static_cast<int>(random_() % limit); }
  [[nodiscard]] Range range(Space space, int block) const {
    return {space, static_cast<std::size_t>(block) * program.chunks + place_, static_cast<std::size_t>(count_)};
  }
  [[nodiscard]] Value input(int rank, int block) const { return {rank, range(Space::kInput, block)}; }
  Value room(int rank) { return {rank, range(Space::kScratch, scratch_blocks_[rank]++)}; }

  Value move(const Value& from, const Value& to) {
    if (below(5) == 0) return move(move(from, room(below(program.ranks))), to);
    if (from.rank == to.rank) {
      program.steps[to.rank].push_back({Type::kCopy, 0, from.range, {}, to.range});
    } else {
      program.steps[from.rank].push_back({Type::kSend, to.rank, from.range});
      if (below(2) == 0) program.steps[from.rank].emplace_back();
      program.steps[to.rank].push_back({Type::kReceive, from.rank, {}, {}, to.range});
      program.steps[to.rank].emplace_back();
    }
    return to;
  }

  Value fold(int ranks, int block) {
    std::vector<Value> values;
    values.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) values.push_back(input(rank, block));
    if (shuffles_) std::shuffle(values.begin(), values.end(), random_);
    while (values.size() > 1) {
      const auto left = values.begin() + below(static_cast<int>(values.size()) - 1);
      const Value right = move(left[1], room(left->rank));
      program.steps[left->rank].push_back({Type::kReduce, 0, left->range, right.range, right.range});
      *values.erase(left) = right;
    }
    return values[0];
  }

  Value result(int rank, int block) {
    const Pattern pattern = program.pattern;
    if (pattern == kBroadcast || pattern == kScatter) return input(program.root, pattern == kScatter ? rank : 0);
    if (!program.reduces()) return input(block, pattern == kAlltoall ? rank : 0);
    if (pattern == kScan || pattern == kExclusiveScan) return fold(pattern == kScan ? rank + 1 : rank, 0);
    return fold(program.ranks, pattern == kReduceScatter ? rank : 0);
  }

  std::mt19937& random_;
  std::vector<int> scratch_blocks_;
  bool shuffles_ = false;
  int place_ = 0;
  int count_ = 0;
};

std::string fault_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)

class Custom : public ::testing::Test {
 protected:
  void TearDown() override { set_setting("BATON_COLLECTIVE_FILES", ""); }

  // Runs it with long and with awkward blocks, in place and not, and compares with the naive reference.
  void expect_right_results(const ProvenRef& algorithm) {
    const Program& program = algorithm->program();
    Simulation simulation(world, program.ranks, true, random);
    for (const auto& team : simulation.teams()) {
      team->state().repertoire = std::make_unique<Repertoire>();
      team->state().repertoire->add(algorithm);
    }
    for (const bool in_place : {false, true}) {
      const std::size_t elements = random() % 40 == 0 ? message::kEagerLimit / 2 : 1 + random() % 7;
      Recipe recipe = Recipe::random(random, program.pattern, program.ranks, elements);
      recipe.root = program.root;
      recipe.varying = false;
      recipe.in_place = in_place && program.pattern != kBroadcast;
      if (!algorithm->keeps_order()) recipe.arithmetic = Arithmetic::kIntegerSum;
      Trial trial(recipe, random());
      for (const auto& team : simulation.teams()) team->state().recordings = {};
      const std::uint64_t before = counted("custom_schedules");
      simulation.plan_all(trial, Form::kPersistent);
      ASSERT_EQ(counted("custom_schedules") - before, static_cast<std::uint64_t>(program.ranks));
      for (int round = 0; round < 2; ++round) {
        trial.reset();
        ASSERT_TRUE(simulation.run(false)) << recipe.describe() << "\n" << text_of(program);
        for (int rank = 0; rank < program.ranks; ++rank) {
          ASSERT_TRUE(trial.is_right(rank)) << recipe.describe() << ", rank " << rank << "\n" << text_of(program);
        }
      }
    }
  }

  std::string write(const std::string& name, Pattern pattern, int ranks) {
    return folder.write(name, text_of(Author(pattern, ranks, random).program));
  }

  std::mt19937 random{1};
  testing::World world{5, 2, 5};
  test::Scratch folder;
};

TEST_F(Custom, RightProgramsPassAndGiveRightResults) {
  for (int round = 0; round < 300; ++round) {
    const Program program = Author(kPatterns[round % kPatterns.size()], 2 + round / 10 % 4, random).program;
    const auto algorithm = std::make_shared<const Proven>(text_of(program));
    ASSERT_EQ(text_of(algorithm->program()), text_of(program));
    ASSERT_NO_FATAL_FAILURE(expect_right_results(algorithm));
  }
}

TEST_F(Custom, MutantsAreRefusedOrGiveRightResults) {
  int refused = 0;
  int harmless = 0;
  for (int round = 0; round < 4000; ++round) {
    Author author(kPatterns[round % kPatterns.size()], 2 + round / 10 % 3, random);
    const std::string original = text_of(author.program);
    for (int change = 0; change <= round % 3 / 2; ++change) author.mutate();
    const std::string mutant = text_of(author.program);
    if (mutant == original) continue;
    ProvenRef algorithm;
    const std::string fault = fault_of([&] { algorithm = std::make_shared<const Proven>(mutant); });
    if (algorithm) {
      ++harmless;
      ASSERT_NO_FATAL_FAILURE(expect_right_results(algorithm));
    } else {
      ++refused;
      EXPECT_HAS(fault, " of rank ");
    }
  }
  EXPECT_GT(refused, 1000);
  EXPECT_GT(harmless, 300);
}

// Lines are separated by commas here.
std::string text_with(std::string lines) {
  std::replace(lines.begin(), lines.end(), ',', '\n');
  return "baton-algorithm 1\n" + lines;
}

const std::string kSwap =
    "collective allreduce, ranks 2, rank 0, send input[0] to 1, receive scratch[0] from 1, wait,"
    "reduce input[0] scratch[0] to output[0], rank 1, send input[0] to 0, receive scratch[0] from 0,";
const std::string kSum = kSwap + "wait, reduce scratch[0] input[0] to output[0]";

TEST_F(Custom, FaultsNameTheirStepAndRank) {
  const std::string pair = "collective broadcast, ranks 2, chunks 2, rank 0, send input[0:2] to 1, rank 1,";
  const std::vector<std::pair<std::string, std::string>> faults{
      {kSwap + "reduce scratch[0] input[0] to output[0]",
       "step 3 of rank 1 (reduce scratch[0] input[0] to output[0]) races with step 2 of rank 1"},
      {kSum + ", send output[0] to 0, copy scratch[0] to output[0]", "races with step 5 of rank 1 (send"},
      {kSwap + "wait, reduce scratch[1] input[0] to output[0]", "reads scratch[1], which nothing has written"},
      {kSwap + "wait, reduce input[0] scratch[0] to output[0]", "so their bits could differ"},
      {kSum + ", reduce output[0] input[0] to output[0]", "counts the input of rank 1 twice"},
      {kSwap + "wait, copy scratch[0] to output[0]", "of the input of rank 0, where block 0 of ranks 0-1 belongs"},
      {kSwap + "wait", "no step of rank 1 writes output[0]"},
      {kSum + ", copy output[0] to input[0]", "writes to the input"},
      {kSum + ", send output[0] to 0", "step 5 of rank 1 (send output[0] to 0) would wait for ever: rank 0 has no"},
      {kSum + ", send output[0] to 1", "names its own rank"},
      {kSum + ", send output[1] to 0", "names output[1], but that buffer has 1 chunks there"},
      {kSum + ", copy scratch[0:2] to scratch[1:3]", "overwrites part of an operand"},
      {kSum + ", copy input[0] to scratch[4194303]", "the limit is"},
      {pair + "receive output[0] from 0", "meets step 1 of rank 1 (receive output[0] from 0), which pairs 2 chunks"},
      {pair + "receive scratch[1:3] from 0", "a chunk must keep its place"},
      {pair + "reduce output[0] output[0] to output[0]", "has no operation"},
      {"collective reduce-scatter, ranks 2, rank 0, reduce input[0] input[1] to output[0]",
       "block 0 of the input with"},
      {"collective allgather, ranks 2, rank 0, send input[0] to 1, wait, receive output[1] from 1,"
       "rank 1, send input[0] to 0, wait, receive output[0] from 0",
       "deadlock: each of these waits for the rank of the next, in a circle: step 1 of rank 0 (send input[0] to 1), "
       "step 1 of rank 1 (send input[0] to 0)"},
      {"collective allreduce, ranks 2, rank 2", "line 4 (rank 2): the rank must be from 0 to 1"},
      {"collective barrier", "the collective must be one of broadcast, "},
      {"ranks 2, ranks 2", "given twice"},
      {"ranks 2, rank 0", "'collective' must be given before the steps"},
      {"collective scan, ranks 2, root 1", "has no root"},
      {"collective reduce, ranks 2, root 2", "the root is 2, but there are 2 ranks"},
      {"bytes 2K 1K", "the least size must come first"},
      {kSum + ", send input[1:1] to 0", "holds no chunk"},
      {kSum + ", send input[-1] to 0", "a chunk's number must be from 0"},
      {kSum + ", send input] to 0", "should be like input[0]"},
      {kSum + ", wait 3", "the line should end before '3'"},
  };
  for (const auto& fault : faults) EXPECT_HAS(fault_of([&] { Proven(text_with(fault.first)); }), fault.second);
  EXPECT_HAS(fault_of([] { Proven(""); }), "the first line must be");
  EXPECT_HAS(fault_of([] { Proven("baton-algorithm 2"); }), "the version of the format");
}

TEST_F(Custom, TypedTextReadsLikeCleanText) {
  std::string typed = "\xef\xbb\xbf# A sum\r\n\r\n";
  for (const char letter : text_with("bytes 1K 2MiB," + kSum)) {
    typed += letter == '\n' ? "\t# why not\r\n\r\n" : std::string(1, static_cast<char>(std::toupper(letter)));
  }
  EXPECT_EQ(Proven(typed).digest(), Proven(text_with("bytes 1024 2097152," + kSum)).digest());
  EXPECT_NE(Proven(typed).digest(), Proven(text_with("bytes 1025 2097152," + kSum)).digest());
}

TEST_F(Custom, InputIsCopiedOnlyWhereTheOutputWouldSpoilIt) {
  EXPECT_EQ(prove(parse(text_with(kSum))).safe_in_place, std::vector({true, true}));
  const std::string early = kSwap + "wait, copy scratch[0] to output[0], reduce output[0] input[0] to output[0]";
  EXPECT_EQ(prove(parse(text_with(early))).safe_in_place, std::vector({true, false}));
  expect_right_results(std::make_shared<const Proven>(text_with(early)));
}

TEST_F(Custom, ServesOnlyItsSizesRootAndOperations) {
  testing::World pair(2);
  const auto teams = whole_teams(pair);
  const auto serves = [&](const Recipe& recipe) {
    const Trial trial(recipe, 1);
    const std::uint64_t before = counted("custom_schedules");
    pair.run([&](message::Engine& engine) { run(*teams[engine.self()], trial.call(engine.self())); });
    EXPECT_TRUE(trial.is_right(0) && trial.is_right(1)) << recipe.describe();
    return counted("custom_schedules") != before;
  };
  EXPECT_FALSE(serves({kReduce, 2, 2, 1}));
  pair.run([&](message::Engine& engine) {
    install(*teams[engine.self()], "a test",
            text_with("collective reduce, ranks 2, root 1, bytes 16 24, rank 0, send input[0] to 1, rank 1,"
                      "receive scratch[0] from 0, wait, reduce input[0] scratch[0] to output[0]"));
  });
  EXPECT_TRUE(serves({kReduce, 2, 2, 1}));
  EXPECT_FALSE(serves({kReduce, 2, 2, 0}));
  EXPECT_TRUE(serves({kReduce, 2, 3, 1}));
  EXPECT_FALSE(serves({kReduce, 2, 1, 1}));
  EXPECT_FALSE(serves({kReduce, 2, 4, 1}));
  EXPECT_FALSE(
      serves({.pattern = kReduce, .ranks = 2, .elements = 2, .root = 1, .arithmetic = Arithmetic::kComposition}));
}

TEST_F(Custom, FilesServeCallsThatStartBeforeTheRanksHaveComparedThem) {
  set_setting("BATON_COLLECTIVE_FILES", write("three", kAlltoall, 3) + ":" + write("four", kAlltoall, 4));
  for (const int ranks : {2, 3, 4}) {
    Simulation simulation(world, ranks, true, random);
    for (const Form form : {Form::kNonblocking, Form::kPersistent}) {
      const Trial trial({kAlltoall, ranks, 5}, 1);
      const std::uint64_t before = counted("custom_schedules");
      simulation.plan_all(trial, form);
      ASSERT_TRUE(simulation.run(false));
      EXPECT_EQ(counted("custom_schedules") != before, ranks > 2);
      for (int rank = 0; rank < ranks; ++rank) EXPECT_TRUE(trial.is_right(rank));
    }
  }
}

TEST_F(Custom, RanksWithDifferentFilesGetAnErrorAndNoData) {
  const auto faults = [&](int nodes, const std::string& second_file, Form form) {
    testing::World pair(2, nodes);
    const auto teams = whole_teams(pair);
    for (const int rank : {0, 1}) {
      set_setting("BATON_COLLECTIVE_FILES", rank == 0 ? folder.write("sum", text_with(kSum)) : second_file);
      static_cast<void>(teams[rank]->state());
    }
    const Trial trial({kAllreduce, 2, 1}, 1);
    const auto before = std::pair(trial.result(0), trial.result(1));
    std::array<std::string, 2> texts;
    pair.run([&](message::Engine& engine) {
      const int rank = engine.self();
      texts[rank] = fault_of([&] {
        if (form == Form::kBlocking) return run(*teams[rank], trial.call(rank));
        const os::Ref<Plan> planned = plan(*teams[rank], trial.call(rank), form);
        message::Request* request = planned->start();
        engine.wait(*request);
        engine.release(request);
        planned->check();
      });
    });
    EXPECT_EQ(std::pair(trial.result(0), trial.result(1)), before);
    return texts;
  };
  for (const Form form : {Form::kBlocking, Form::kNonblocking}) {
    for (const std::string& text : faults(2, write("other", kAllreduce, 2), form)) {
      EXPECT_HAS(text, "differ in the algorithms that BATON_COLLECTIVE_FILES names");
    }
    for (const std::string& text : faults(1, "", form)) EXPECT_HAS(text, "rank 0 called the check of algorithm files");
  }
}

TEST_F(Custom, BadFilesAreNamed) {
  const auto teams = whole_teams(world);
  set_setting("BATON_COLLECTIVE_FILES", folder.path() + "/absent");
  EXPECT_HAS(fault_of([&] { barrier(*teams[0], "a test"); }), "absent, which BATON_COLLECTIVE_FILES names: No such");
  set_setting("BATON_COLLECTIVE_FILES", folder.write("wrong", text_with(kSwap)));
  EXPECT_HAS(fault_of([&] { barrier(*teams[0], "a test"); }), "wrong: no step of rank 1 writes");
}

}  // namespace
}  // namespace baton::collective::custom

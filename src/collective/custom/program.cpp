#include "collective/custom/program.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "os/size_text.hpp"
#include "os/text.hpp"

namespace baton::collective::custom {
namespace {

using Type = Instruction::Type;

enum class Holds : std::uint8_t { kOne, kEach, kOneAtRoot, kEachAtRoot, kOneButAtRoot };

struct Collective {
  std::string_view name;
  Pattern pattern;
  Holds input;
  Holds output;
  bool reduces;
};

constexpr std::array kCollectives = std::to_array<Collective>({
    {"broadcast", Pattern::kBroadcast, Holds::kOneAtRoot, Holds::kOneButAtRoot, false},
    {"gather", Pattern::kGather, Holds::kOne, Holds::kEachAtRoot, false},
    {"scatter", Pattern::kScatter, Holds::kEachAtRoot, Holds::kOne, false},
    {"allgather", Pattern::kAllgather, Holds::kOne, Holds::kEach, false},
    {"alltoall", Pattern::kAlltoall, Holds::kEach, Holds::kEach, false},
    {"reduce", Pattern::kReduce, Holds::kOne, Holds::kOneAtRoot, true},
    {"allreduce", Pattern::kAllreduce, Holds::kOne, Holds::kOne, true},
    {"reduce-scatter", Pattern::kReduceScatter, Holds::kEach, Holds::kOne, true},
    {"scan", Pattern::kScan, Holds::kOne, Holds::kOne, true},
    {"exclusive-scan", Pattern::kExclusiveScan, Holds::kOne, Holds::kOneButAtRoot, true},  // its root is 0
});
constexpr std::array<std::string_view, 3> kSpaces{"input", "output", "scratch"};
constexpr std::string_view kFirstLine = "baton-algorithm 1";

const Collective& collective_of(Pattern pattern) {
  return *std::ranges::find(kCollectives, pattern, &Collective::pattern);
}

// The words of one line, taken from left to right.
class Words {
 public:
  explicit Words(std::string_view line) : words_(os::split(line, " \t\r")) {}

  std::string_view word(std::string_view what) {
    if (next_ == words_.size()) fail(Cause::kArgument, "{} is missing", what);
    return words_[next_++];
  }
  void expect(std::string_view keyword) {
    if (word(fmt::format("'{}'", keyword)) != keyword) fail(Cause::kArgument, "'{}' is missing", keyword);
  }
  void expect_end() const {
    if (next_ != words_.size()) fail(Cause::kArgument, "the line should end before '{:.20}'", words_[next_]);
  }
  int number(std::string_view what, int least, int most) {
    const std::optional<std::int64_t> value = os::parse_integer(word(what));
    if (!value || *value < least || *value > most) {
      fail(Cause::kArgument, "{} must be from {} to {}", what, least, most);
    }
    return static_cast<int>(*value);
  }
  std::size_t size(std::string_view what) {
    const std::optional<std::int64_t> value = os::parse_size(word(what));
    if (!value) fail(Cause::kArgument, "{} must be a whole number, with an optional K, M or G", what);
    return *value;
  }

  // input[2], or input[2:5] for chunks 2, 3 and 4.
  Range range() {
    const std::string_view text = word("a range of chunks");
    const std::size_t open = text.find('[');
    const auto* const space = std::ranges::find(kSpaces, text.substr(0, open));
    if (space == kSpaces.end() || !text.ends_with(']')) {
      fail(Cause::kArgument, "'{:.20}' should be like input[0], output[2:4] or scratch[1]", text);
    }
    const std::string_view inside = text.substr(open + 1, text.size() - open - 2);
    const std::size_t colon = inside.find(':');
    const std::size_t first = bound(inside.substr(0, colon));
    const std::size_t end = colon == std::string_view::npos ? first + 1 : bound(inside.substr(colon + 1));
    if (end <= first) fail(Cause::kArgument, "{:.30} holds no chunk", text);
    return {static_cast<Space>(space - kSpaces.begin()), first, end - first};
  }

 private:
  static std::size_t bound(std::string_view text) {
    return Words(text).number("a chunk's number", 0, static_cast<int>(kMostChunks));
  }

  std::vector<std::string_view> words_;
  std::size_t next_ = 0;
};

class Parser {
 public:
  void read_line(std::string_view line) {
    Words words(line);
    const std::string_view keyword = words.word("a word");
    if (!began_) {
      if (keyword != "baton-algorithm") fail(Cause::kArgument, "the first line must be '{}'", kFirstLine);
      words.number("the version of the format", 1, 1);
      began_ = true;
    } else if (keyword == "rank") {
      end_head();
      rank_ = words.number("the rank", 0, program_.ranks - 1);
    } else if (rank_ < 0) {
      read_head(keyword, words);
    } else {
      program_.steps[rank_].push_back(read_step(keyword, words));
    }
    words.expect_end();
  }

  Program finish() {
    if (!began_) fail(Cause::kArgument, "the first line must be '{}'", kFirstLine);
    end_head();
    return std::move(program_);
  }

 private:
  void read_head(std::string_view keyword, Words& words) {
    if (!given_.emplace(keyword).second) fail(Cause::kArgument, "'{}' is given twice", keyword);
    if (keyword == "name") {
      program_.name = words.word("the name");
      const auto is_visible = [](unsigned char letter) { return letter > ' ' && letter != 0x7f; };
      if (program_.name.size() > 60 || !std::ranges::all_of(program_.name, is_visible)) {
        fail(Cause::kArgument, "a name has at most 60 visible characters");
      }
    } else if (keyword == "collective") {
      program_.pattern = read_collective(words.word("the collective"));
    } else if (keyword == "ranks") {
      program_.ranks = words.number("the number of ranks", 2, kMostRanks);
    } else if (keyword == "chunks") {
      program_.chunks = words.number("the number of chunks", 1, static_cast<int>(kMostChunks));
    } else if (keyword == "root") {
      program_.root = words.number("the root", 0, kMostRanks - 1);
    } else if (keyword == "bytes") {
      program_.least_bytes = words.size("the least size");
      program_.most_bytes = words.size("the greatest size");
      if (program_.least_bytes > program_.most_bytes) fail(Cause::kArgument, "the least size must come first");
    } else {
      fail(Cause::kArgument, "expected name, collective, ranks, chunks, root, bytes or rank");
    }
  }

  static Pattern read_collective(std::string_view name) {
    std::string names;
    for (const Collective& collective : kCollectives) {
      if (collective.name == name) return collective.pattern;
      names += fmt::format("{}{}", names.empty() ? "" : ", ", collective.name);
    }
    fail(Cause::kArgument, "the collective must be one of {}", names);
  }

  void end_head() {
    for (const char* keyword : {"collective", "ranks"}) {
      if (!given_.contains(keyword)) fail(Cause::kArgument, "'{}' must be given before the steps", keyword);
    }
    if (program_.root != 0 && !program_.has_root()) fail(Cause::kArgument, "this collective has no root");
    if (program_.root >= program_.ranks) {
      fail(Cause::kArgument, "the root is {}, but there are {} ranks", program_.root, program_.ranks);
    }
    program_.steps.resize(program_.ranks);
  }

  Instruction read_step(std::string_view keyword, Words& words) const {
    Instruction step;
    if (keyword == "send" || keyword == "receive") {
      const bool sends = keyword == "send";
      step.type = sends ? Type::kSend : Type::kReceive;
      (sends ? step.left : step.result) = words.range();
      words.expect(sends ? "to" : "from");
      step.peer = words.number("the other rank", 0, program_.ranks - 1);
    } else if (keyword == "copy" || keyword == "reduce") {
      step.type = keyword == "copy" ? Type::kCopy : Type::kReduce;
      step.left = words.range();
      if (step.type == Type::kReduce) step.right = words.range();
      words.expect("to");
      step.result = words.range();
    } else if (keyword != "wait") {
      fail(Cause::kArgument, "expected send, receive, wait, copy, reduce or rank");
    }
    return step;
  }

  Program program_;
  std::set<std::string, std::less<>> given_;
  bool began_ = false;
  int rank_ = -1;
};

}  // namespace

bool Program::has_root() const {
  const Collective& collective = collective_of(pattern);
  const auto is_at_root = [](Holds holds) { return holds == Holds::kOneAtRoot || holds == Holds::kEachAtRoot; };
  return is_at_root(collective.input) || is_at_root(collective.output);
}

bool Program::reduces() const { return collective_of(pattern).reduces; }

int Program::blocks(Space space, int rank) const {
  const Collective& collective = collective_of(pattern);
  const int at_root = rank == root ? 1 : 0;
  const std::array by_holds{1, ranks, at_root, at_root * ranks, 1 - at_root};
  return by_holds[static_cast<int>(space == Space::kInput ? collective.input : collective.output)];
}

std::size_t Program::length(Space space, int rank) const {
  if (space != Space::kScratch) return static_cast<std::size_t>(blocks(space, rank)) * chunks;
  std::size_t end = 0;
  for (const Instruction& step : steps[rank]) {
    for (const Range& range : {step.left, step.right, step.result}) {
      if (range.space == Space::kScratch) end = std::max(end, range.end());
    }
  }
  return end;
}

Program parse(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Parser parser;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view whole = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(whole.size() + 1, text.size()));
    const std::string_view line = os::trim(whole.substr(0, whole.find('#')));
    try {
      if (!line.empty()) parser.read_line(os::lower_case(line));
    } catch (const Error& error) {
      fail(error.cause(), "line {} ({:.60}): {}", number, line, error.what());
    }
  }
  return parser.finish();
}

std::string text_of(const Range& range) {
  const std::string_view space = kSpaces[static_cast<int>(range.space)];
  return range.count == 1 ? fmt::format("{}[{}]", space, range.first)
                          : fmt::format("{}[{}:{}]", space, range.first, range.end());
}

std::string text_of(const Instruction& instruction) {
  const auto& [type, peer, left, right, result] = instruction;
  switch (type) {
    case Type::kSend:
      return fmt::format("send {} to {}", text_of(left), peer);
    case Type::kReceive:
      return fmt::format("receive {} from {}", text_of(result), peer);
    case Type::kCopy:
      return fmt::format("copy {} to {}", text_of(left), text_of(result));
    case Type::kReduce:
      return fmt::format("reduce {} {} to {}", text_of(left), text_of(right), text_of(result));
    default:
      return "wait";
  }
}

std::string text_of(const Program& program) {
  std::string text = fmt::format("{}\nname {}\ncollective {}\nranks {}\nchunks {}\nroot {}\nbytes {} {}\n", kFirstLine,
                                 program.name, collective_of(program.pattern).name, program.ranks, program.chunks,
                                 program.root, program.least_bytes, program.most_bytes);
  for (int rank = 0; rank < program.ranks; ++rank) {
    text += fmt::format("rank {}\n", rank);
    for (const Instruction& step : program.steps[rank]) text += fmt::format("  {}\n", text_of(step));
  }
  return text;
}

}  // namespace baton::collective::custom

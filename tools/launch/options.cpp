#include "launch/options.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "audit/contract.hpp"
#include "launch/cluster.hpp"
#include "os/error.hpp"
#include "os/settings.hpp"
#include "os/small_file.hpp"
#include "os/text.hpp"

namespace baton::launch {
namespace {

os::Setting default_binding("BATON_BIND", os::Setting::Type::kChoice, "auto",
                            "What the launcher binds each rank to when --bind-to is not given.",
                            "auto|none|hwthread|core|package");  // in the order of Binding

// The words not yet read, and what has been gathered from the others.
struct Parser {
  std::span<const std::string_view> words;
  std::string_view option;                   // being read, as typed
  std::optional<std::string_view> attached;  // its value, if that was in the same word

  Plan plan;
  Program program;  // being read
  Program shared;   // defaults for every program
  std::string host_lists;
  std::string interface;
  enum class Wish : std::uint8_t { kLaunch, kHelp, kVersion } wish = Wish::kLaunch;

  std::string_view next() {
    const std::string_view word = words.front();
    words = words.subspan(1);
    return word;
  }

  std::string_view value() {
    if (attached) return *std::exchange(attached, std::nullopt);
    if (words.empty()) fail(Cause::kArgument, "{} needs a value", option);
    return next();
  }

  int count() { return parse_count(option, value()); }
};

// NAME=VALUE, or else NAME and whatever `otherwise` gives for it.
template <class Otherwise>
void read_variable(Parser& parser, Variables& variables, Otherwise otherwise) {
  const std::string_view word = parser.value();
  const std::string name(word.substr(0, word.find('=')));
  if (name.empty()) fail(Cause::kArgument, "{} needs the name of a variable, not '{}'", parser.option, word);
  if (name.size() < word.size()) {
    variables[name] = word.substr(name.size() + 1);
  } else {
    otherwise(name);
  }
}

void set_variable(Parser& parser, Variables& variables) {
  read_variable(parser, variables, [&](const std::string& name) { variables[name] = parser.value(); });
}

void export_variable(Parser& parser) {
  Variables& variables = parser.plan.programs.empty() ? parser.shared.variables : parser.program.variables;
  read_variable(parser, variables, [](const std::string&) { /* ranks inherit every variable */ });
}

void read_binding(Parser& parser) {
  static constexpr std::array<std::pair<std::string_view, Binding>, 11> kLevels = {{{"auto", Binding::kAutomatic},
                                                                                    {"none", Binding::kNone},
                                                                                    {"hwthread", Binding::kThread},
                                                                                    {"core", Binding::kCore},
                                                                                    {"l1cache", Binding::kCore},
                                                                                    {"l2cache", Binding::kCore},
                                                                                    {"l3cache", Binding::kAutomatic},
                                                                                    {"numa", Binding::kAutomatic},
                                                                                    {"socket", Binding::kPackage},
                                                                                    {"package", Binding::kPackage},
                                                                                    {"board", Binding::kNone}}};
  const std::string_view typed = parser.value();
  const std::string text = os::lower_case(typed);
  const auto parts = os::split(text, ":");  // then Hydra's width, or Open MPI's qualifiers
  const auto* level =
      std::ranges::find_if(kLevels, [&](auto& known) { return !parts.empty() && known.first == parts[0]; });
  if (level == kLevels.end()) {
    fail(Cause::kArgument, "{} is '{}', but must be auto, none, hwthread, core, numa or package", parser.option, typed);
  }
  parser.plan.binding = level->second;
  if (parts.size() > 1 && os::parse_integer(parts[1]))
    parser.plan.cores_per_rank = parse_count(parser.option, parts[1]);
}

void read_mapping(Parser& parser) {
  const std::string text = os::lower_case(parser.value());
  const auto parts = os::split(text, ":,");
  if (parts.size() >= 3 && parts[0] == "ppr" && parts[2] == "node")
    parser.plan.ranks_per_node = parse_count("ppr", parts[1]);
  for (const std::string_view part : parts) {
    if (part.starts_with("pe=")) parser.plan.cores_per_rank = parse_count("PE", part.substr(3));
  }
}

void read_host_file(Parser& parser) {
  const std::string path(parser.value());
  const auto text = os::read_small_file(path);
  if (!text) fail_with_errno(fmt::format("cannot read the host file '{}'", path));
  try {
    parser.plan.hosts = parse_host_file(*text);
  } catch (const Error& error) {
    fail(Cause::kArgument, "in the host file '{}': {}", path.c_str(), error.what());
  }
}

// Hosts that are given for several programs add up.
void read_host_list(Parser& parser) {
  parser.host_lists.append(parser.value()).append("\n");
  parser.plan.hosts = parse_host_list(parser.host_lists);
}

void keep_for_hydra(Parser& parser, const char* option) {
  parser.plan.hydra_options.insert(parser.plan.hydra_options.end(), {option, std::string(parser.value())});
}

void read_interface(Parser& parser) {
  keep_for_hydra(parser, "-iface");
  parser.interface = parser.plan.hydra_options.back();
}

void read_input_rank(Parser& parser) {
  const std::string_view text = parser.value();
  const std::int64_t rank = os::parse_integer(text).value_or(-1);
  if (os::lower_case(text) == "none") {
    parser.plan.input_rank.reset();
  } else if (rank >= 0 && rank < kMostRanks) {
    parser.plan.input_rank = static_cast<int>(rank);
  } else {
    fail(Cause::kArgument, "{} is '{}', but must be a rank or none", parser.option, text);
  }
}

struct Option {
  std::string_view names;  // without dashes, separated by blanks
  std::string_view usage;  // empty for those that --help does not list
  std::string_view help;
  void (*read)(Parser&);
};

constexpr auto kOptions = std::to_array<Option>({
    {"n np c", "-n, -np N", "Start N ranks of this program (default: one per core)",
     [](Parser& parser) { parser.program.ranks = parser.count(); }},
    {"x", "-x NAME[=VALUE]", "Set a variable; before the first program, for all programs", export_variable},
    {"env", "-env NAME VALUE", "Set a variable for this program",
     [](Parser& parser) { set_variable(parser, parser.program.variables); }},
    {"genv", "-genv NAME VALUE", "Set a variable for all programs",
     [](Parser& parser) { set_variable(parser, parser.shared.variables); }},
    {"wdir wd", "-wdir DIR", "Run in DIR; before the first program, for all programs",
     [](Parser& parser) {
       (parser.plan.programs.empty() ? parser.shared : parser.program).directory = parser.value();
     }},
    {"gwdir", "", "", [](Parser& parser) { parser.shared.directory = parser.value(); }},
    {"path", "-path DIRS", "Look for this program in DIRS before PATH",
     [](Parser& parser) { parser.program.search_path = parser.value(); }},
    {"bind-to", "--bind-to LEVEL", "auto (a share of the cores each), none, hwthread, core or package", read_binding},
    {"map-by", "--map-by SPEC", "Takes PE=N (cores per rank) and ppr:N:node from SPEC", read_mapping},
    {"cpus-per-proc cpus-per-rank", "", "", [](Parser& parser) { parser.plan.cores_per_rank = parser.count(); }},
    {"report-bindings", "--report-bindings", "Print each rank's processors",
     [](Parser& parser) { parser.plan.report_bindings = true; }},
    {"ppn N npernode perhost", "-ppn N", "Put N ranks on each host",
     [](Parser& parser) { parser.plan.ranks_per_node = parser.count(); }},
    {"host hosts H", "--hosts LIST", "Run on NAME[:SLOTS],..., through Slurm or Hydra", read_host_list},
    {"hostfile machinefile f", "--hostfile FILE", "The same, from a file of MPICH's or Open MPI's", read_host_file},
    {"launcher bootstrap", "", "", [](Parser& parser) { keep_for_hydra(parser, "-launcher"); }},
    {"launcher-exec bootstrap-exec", "", "", [](Parser& parser) { keep_for_hydra(parser, "-launcher-exec"); }},
    {"iface", "", "", read_interface},
    {"fake-nodes", "--fake-nodes K", "Have the ranks behave as if they were on K nodes",
     [](Parser& parser) { parser.plan.nodes = parser.count(); }},
    {"l prepend-rank tag-output", "-l, --tag-output", "Start each line of output with its rank",
     [](Parser& parser) { parser.plan.label_output = true; }},
    {"stdin", "--stdin RANK|none", "Who reads standard input (default: rank 0)", read_input_rank},
    {"timeout", "--timeout SECONDS", "End the job after this long, with status 124",
     [](Parser& parser) { parser.plan.timeout_seconds = parser.count(); }},
    {"trace", "--trace FILE|tcp://HOST:PORT", "Record a trace for 'baton report', or stream it to 'baton collect'",
     [](Parser& parser) {
       parser.plan.trace = parser.value();
       if (parser.plan.trace.empty()) fail(Cause::kArgument, "{} needs a file or a collector", parser.option);
     }},
    {"nccl", "--nccl", "Put Baton in place of the programs' NCCL library too",
     [](Parser& parser) { parser.shared.variables[std::string(audit::kNcclVariable)] = audit::kNcclIsOn; }},
    // For MPI_Comm_spawn, whose programs may have ':' among their arguments.
    {"parent", "", "", [](Parser& parser) { parser.plan.parent_port = parser.value(); }},
    {"words", "", "",
     [](Parser& parser) {
       for (int left = parser.count(); left > 0; --left) parser.program.arguments.emplace_back(parser.value());
     }},
    {"version V", "--version", "Print the version", [](Parser& parser) { parser.wish = Parser::Wish::kVersion; }},
    {"help h", "--help", "Print this text", [](Parser& parser) { parser.wish = Parser::Wish::kHelp; }},

    // What these ask for is always so, or concerns parts that only other launchers have.
    {"oversubscribe allow-run-as-root use-hwthread-cpus genvall envall q quiet", "", "", [](Parser&) {}},
    {"genvlist envlist rank-by prefix", "", "", [](Parser& parser) { parser.value(); }},
    {"mca gmca omca pmixmca prtemca", "", "",
     [](Parser& parser) {
       parser.value();
       parser.value();
     }},
});

const Option* find_option(std::string_view name) {
  const auto* found = std::ranges::find_if(
      kOptions, [&](const Option& option) { return std::ranges::count(os::split(option.names, " "), name) != 0; });
  return found == kOptions.end() ? nullptr : found;
}

void read_option(Parser& parser, std::string_view command) {
  const std::string_view word = parser.next();
  const bool is_joined_count =
      word.size() > 2 && word[1] == 'n' && std::isdigit(static_cast<unsigned char>(word[2])) != 0;
  parser.option = word.substr(0, is_joined_count ? 2 : word.find('='));
  if (parser.option.size() < word.size())
    parser.attached = word.substr(parser.option.size() + (is_joined_count ? 0 : 1));

  const Option* option = find_option(parser.option.substr(parser.option.starts_with("--") ? 2 : 1));
  if (option == nullptr) fail(Cause::kArgument, "unknown option '{}'; '{} --help' lists them", parser.option, command);
  option->read(parser);
  if (parser.attached) fail(Cause::kArgument, "{} takes no value", parser.option);
}

// Options, the program, and its arguments up to the next ':'.
void read_program(Parser& parser, std::string_view command) {
  while (!parser.words.empty() && parser.words.front().starts_with('-') && parser.words.front() != "--") {
    read_option(parser, command);
    if (parser.wish != Parser::Wish::kLaunch) return;
  }
  if (!parser.words.empty() && parser.words.front() == "--") parser.next();
  while (!parser.words.empty() && parser.words.front() != ":") parser.program.arguments.emplace_back(parser.next());
  if (parser.program.arguments.empty()) fail(Cause::kArgument, "no program to run; see '{} --help'", command);
  parser.plan.programs.push_back(std::exchange(parser.program, {}));
}

int default_ranks(const Parser& parser) {
  if (parser.plan.programs.size() > 1) return 1;
  if (parser.plan.starter == Starter::kBaton && parser.plan.ranks_per_node != 0) return parser.plan.ranks_per_node;
  if (parser.plan.starter != Starter::kBaton || !parser.plan.hosts.empty()) return ranks_that_fit(parser.plan);
  return std::max(1, parser.plan.cores / std::max(1, parser.plan.cores_per_rank));
}

Plan finish(Parser& parser) {
  Plan& plan = parser.plan;
  plan.starter = choose_starter(plan);
  if (plan.starter != Starter::kBaton && !parser.interface.empty()) {
    parser.shared.variables.emplace("BATON_NETWORK_INTERFACE", parser.interface);
  }
  int size = 0;
  for (Program& program : plan.programs) {
    if (program.ranks == 0) program.ranks = default_ranks(parser);
    if (program.directory.empty()) program.directory = parser.shared.directory;
    program.variables.insert(parser.shared.variables.begin(), parser.shared.variables.end());
    size += program.ranks;
    if (size > kMostRanks) fail(Cause::kArgument, "a job can have at most {} ranks", kMostRanks);
  }
  if (plan.nodes > size) fail(Cause::kArgument, "--fake-nodes is {}, but the job has only {} ranks", plan.nodes, size);
  if (plan.input_rank >= size) {
    fail(Cause::kArgument, "--stdin is {}, but the last rank is {}", *plan.input_rank, size - 1);
  }
  return std::move(plan);
}

std::string help(std::string_view command) {
  std::string text = fmt::format(
      "Runs MPI programs, with Baton in place of the MPI library that they were built for.\n\n"
      "Usage: {} [OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...\n\n",
      command);
  for (const Option& option : kOptions) {
    if (!option.usage.empty()) text += fmt::format("  {:20}{}\n", option.usage, option.help);
  }
  return text + "\nOptions that Baton does not need, such as --oversubscribe and --mca, are accepted.\n";
}

}  // namespace

int parse_count(std::string_view what, std::string_view text) {
  const std::int64_t count = os::parse_integer(text).value_or(0);
  if (count < 1 || count > kMostRanks) {
    fail(Cause::kArgument, "{} is '{}', but must be a whole number from 1 to {}", what, text, kMostRanks);
  }
  return static_cast<int>(count);
}

std::variant<Plan, Reply> parse_command_line(std::string_view command, std::span<const std::string_view> words,
                                             int cores) {
  Parser parser;
  parser.words = words;
  parser.plan.cores = cores;
  parser.plan.binding = static_cast<Binding>(default_binding.number());
  while (true) {
    read_program(parser, command);
    if (parser.wish == Parser::Wish::kHelp) return help(command);
    if (parser.wish == Parser::Wish::kVersion) return "Baton " BATON_VERSION "\n";
    if (parser.words.empty()) return finish(parser);
    parser.next();  // the ':'
  }
}

}  // namespace baton::launch

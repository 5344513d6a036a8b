// `baton bench collectives` checks its options, and then runs sweep.cpp as a job.
#pragma once

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <bit>
#include <memory>

#include "bench/collectives/options.hpp"
#include "installation.hpp"
#include "os/error.hpp"

namespace baton::bench::collectives {

// With no ranks, this process becomes one.
[[noreturn]] inline void run(const Options& options, int ranks) {
  if (options.least_bytes > options.most_bytes) {
    fail(Cause::kArgument, "--from is {} bytes, which is more than --to, {}", options.least_bytes, options.most_bytes);
  }
  std::vector<std::string> words;
  if (ranks != 0) words = {installation_root() + "/bin/baton", "run", "-n", std::to_string(ranks)};
  words.push_back(installation_root() + "/libexec/baton-bench-collectives");
  for (const std::uint64_t value : std::bit_cast<Arguments>(options)) words.push_back(std::to_string(value));
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  execv(pointers[0], pointers.data());
  fail_with_errno("cannot run " + words[0]);
}

inline void add_command(CLI::App& bench) {
  const auto options = std::make_shared<Options>();
  const auto ranks = std::make_shared<int>(2);
  CLI::App* const command =
      bench.add_subcommand("collectives", "Time a collective over a range of sizes, and check it");
  const auto add_choice = [&](const char* flags, std::uint64_t& place, const auto& list, const char* help) {
    const std::vector<std::string> names(list.begin(), list.end());
    const auto choose = [&place, names](const std::string& name) {
      place = std::ranges::find(names, name) - names.begin();
    };
    command->add_option_function<std::string>(flags, choose, help)
        ->transform(CLI::IsMember(names, CLI::ignore_case))
        ->default_str(names[place]);
  };
  const auto add_size = [&](const char* flags, std::uint64_t& bytes, const char* help) {
    command->add_option(flags, bytes, help)
        ->transform(CLI::AsSizeValue(false).description(""))
        ->check(CLI::Range(std::uint64_t{1}, std::uint64_t{1} << 48).description(""))
        ->type_name("BYTES")
        ->capture_default_str();
  };
  add_choice("COLLECTIVE", options->collective, kCollectiveNames, "What to time");
  CLI::Option* const count =
      command->add_option("-n,--ranks", *ranks, "How many to start")->check(CLI::PositiveNumber)->capture_default_str();
  command
      ->add_flag_callback(
          "--join", [ranks] { *ranks = 0; }, "Be one rank of the job that started this command")
      ->excludes(count);
  add_choice("-o,--operation", options->operation, kOperationNames, "Of a reduction");
  add_choice("-d,--type", options->type, kTypeNames, "Of the elements");
  add_choice("--memory", options->memory, kMemoryNames, "Where the data is");
  add_size("-b,--from", options->least_bytes, "The first size of the whole array; K, M and G are powers of 1024");
  add_size("-e,--to", options->most_bytes, "The greatest size");
  command->add_option("-f,--factor", options->factor, "From one size to the next")
      ->check(CLI::Range(2, 1024))
      ->capture_default_str();
  command->add_option("--calls", options->calls, "Timed at each size; otherwise from 2000 short ones to 20 long ones")
      ->check(CLI::PositiveNumber);
  command->add_flag("--json", options->json, "Print JSON instead");
  command->callback([options, ranks] { run(*options, *ranks); });
}

}  // namespace baton::bench::collectives

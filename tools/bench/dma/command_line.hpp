// The command line of command.hpp. It is a header so that CLI11, which is slow to compile, is compiled only once.
#pragma once

#include <CLI/CLI.hpp>
#include <memory>

#include "bench/dma/command.hpp"

namespace baton::bench::dma {

inline void add_command(CLI::App& bench) {
  const auto options = std::make_shared<Options>();
  const CLI::AsSizeValue as_size(false);
  CLI::App* const command = bench.add_subcommand(
      "dma", "Throughput of DMA by route, size and depth, with and without threads that write memory");
  command->add_option("--only", options->parts, "Which tables to print")
      ->delimiter(',')
      ->transform(CLI::IsMember(options->parts, CLI::ignore_case));
  command->add_option("--memory", options->memories, "main, or origins such as huge, p2pmem, pinned and cuda")
      ->delimiter(',');
  command->add_option("--sizes", options->sizes, "Of each descriptor; by default 4k,64k,1m")
      ->delimiter(',')
      ->transform(as_size);
  command->add_option("--depths", options->depths, "Descriptors in flight; by default 1,16")->delimiter(',');
  command->add_option("--writers", options->writers, "Threads that write memory; by default one for each other core")
      ->check(CLI::Range(0, 256));
  command->add_option("--seconds", options->seconds, "For each figure; by default 0.3")->check(CLI::Range(0.0, 3600.0));
  command->add_flag("--polling", options->polling, "Wait by polling, not by interrupt");
  command->add_option("--span", options->span, "How much storage to use; by default 256m")->transform(as_size);
  CLI::Option* const device = command->add_option("--device", options->device, "Read this block device, not a file");
  command->add_option("--folder", options->folder, "Where to make the file; by default here")->excludes(device);
  command->add_option("--overwrite", options->overwrite, "The device once more, to DESTROY its data by writing too")
      ->needs(device);
  command->callback([options] { run(*options); });
}

}  // namespace baton::bench::dma

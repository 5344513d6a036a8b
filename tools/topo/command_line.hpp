// The command line of topo.hpp. It is a header so that CLI11, which is slow to compile, is compiled only once.
#pragma once

#include <CLI/CLI.hpp>

#include "topo/topo.hpp"

namespace baton::topo {

inline void add_command(CLI::App& baton) {
  CLI::App* const command = baton.add_subcommand("topo", "Draw the PCIe tree, and say which pairs can do peer DMA");
  const CLI::Option* const all =
      command->add_flag("--all")->description("Also list devices that are unlikely to move bulk data");
  command->callback([all] { print_topology(all->count() != 0); });
}

}  // namespace baton::topo

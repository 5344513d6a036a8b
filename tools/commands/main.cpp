// Every `baton` command but `run`. This program holds the whole engine, so it knows every setting.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "commands/info.hpp"

int main(int count, char** arguments) {
  try {
    CLI::App baton("Baton runs MPI programs, without recompiling them.", "baton");
    baton.set_version_flag("--version", "Baton " BATON_VERSION);
    baton.add_subcommand("run", "Run an MPI program: baton run -n 4 PROGRAM");  // listed here, handled in baton.cpp
    baton.add_subcommand("info", "Print the settings, and which copy paths work here")
        ->callback(baton::commands::print_info);
    CLI11_PARSE(baton, count, arguments);
    if (baton.get_subcommands().empty()) std::fputs(baton.help().c_str(), stdout);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "baton: %s\n", error.what());
    return 1;
  }
}

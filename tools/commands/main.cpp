// Every `baton` command but `run` and `exec`. This program holds the whole engine, so it knows every setting.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "bench/collectives/command_line.hpp"
#include "bench/dma/command_line.hpp"
#include "commands/info.hpp"
#include "commands/status.hpp"
#include "loss/command_line.hpp"
#include "topo/command_line.hpp"
#include "trace/command_line.hpp"
#include "whatif/command_line.hpp"

int main(int count, char** arguments) {
  try {
    CLI::App baton("Baton runs MPI programs, without recompiling them.", "baton");
    baton.set_version_flag("--version", "Baton " BATON_VERSION);
    // These two are listed here, and handled in baton.cpp.
    baton.add_subcommand("run", "Run an MPI program: baton run -n 4 PROGRAM");
    baton.add_subcommand("exec", "Be one rank under another launcher: srun --mpi=pmix baton exec PROGRAM");
    pid_t process = 0;
    baton.add_subcommand("status", "Show what each rank of the running jobs waits for")
        ->callback([&] { baton::commands::print_status(process); })
        ->add_option("pid", process, "Only the job of this launcher or rank")
        ->check(CLI::PositiveNumber);
    baton.add_subcommand("explain-deadlock")->group("")->callback(baton::commands::explain_deadlock);
    baton::trace::add_commands(baton);
    baton::whatif::add_command(baton, count, arguments);
    CLI::App& bench = *baton.add_subcommand("bench", "Measure this machine")->require_subcommand(1);
    baton::bench::collectives::add_command(bench);
    baton::bench::dma::add_command(bench);
    baton::topo::add_command(baton);
    baton::loss::add_command(baton);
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

// The command line of `baton run`, `mpiexec` and `mpirun`. It follows Hydra and Open MPI, whose grammar no option
// library has: long names take one dash or two, some take two values, and `:` starts the next program.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "launch/plan.hpp"

namespace baton::launch {

inline constexpr int kMostRanks = 1 << 20;

// Text to print in place of launching.
using Reply = std::string;

// `command` is how the launcher was called, and `cores` how many the job may use. Throws on a mistake.
std::variant<Plan, Reply> parse_command_line(std::string_view command, std::span<const std::string_view> words,
                                             int cores);

// A whole number from 1 to kMostRanks, or an error that names `what`.
int parse_count(std::string_view what, std::string_view text);

}  // namespace baton::launch

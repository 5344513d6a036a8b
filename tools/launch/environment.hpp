// The variables that ranks are given.
#pragma once

#include <string>
#include <vector>

#include "launch/plan.hpp"

namespace baton::launch {

// What all ranks of a program have: the launcher's variables, the program's, and those that put Baton in place of
// another MPI library.
Variables program_variables(const Plan& plan, const Program& program, const std::string& job_name);

// NAME=VALUE for each variable that tells a rank which it is.
std::vector<std::string> rank_variables(int rank);

}  // namespace baton::launch

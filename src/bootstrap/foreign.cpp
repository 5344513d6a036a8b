#include "bootstrap/foreign.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "os/error.hpp"
#include "os/text.hpp"

namespace baton::bootstrap {
namespace {

// SLURM_NTASKS is not here: a batch script has it too, and may run a program alone.
constexpr std::array kForeign = {"PMI_FD", "PMI_PORT", "PMIX_RANK", "SLURM_STEP_NUM_TASKS", "MV2_COMM_WORLD_SIZE"};
constexpr std::array kSizes = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"};
constexpr std::array kMemberships = {"PMI_RANK", "PMI_FD", "PMI_PORT", "PMIX_RANK"};

bool is_set(const char* name) { return std::getenv(name) != nullptr; }

[[noreturn]] void refuse(const char* name) {
  fail(Cause::kUnsupported,
       "this process was started by a launcher that Baton cannot talk to ({}={}); start it with 'baton run -n N "
       "PROGRAM' or Baton's mpiexec",
       name, std::getenv(name));
}

}  // namespace

bool is_foreign_variable(std::string_view name) { return std::ranges::count(kForeign, name) != 0; }

bool has_foreign_launcher() { return std::ranges::any_of(kForeign, is_set); }

void require_no_peers() {
  for (const char* name : kSizes) {
    if (is_set(name) && os::parse_integer(std::getenv(name)) != 1) refuse(name);
  }
  if (std::ranges::any_of(kSizes, is_set)) return;
  for (const char* name : kMemberships) {
    if (is_set(name)) refuse(name);
  }
}

}  // namespace baton::bootstrap

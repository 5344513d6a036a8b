#include "bootstrap/managed.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "bootstrap/bulletin.hpp"
#include "bootstrap/foreign.hpp"
#include "bootstrap/gathering.hpp"
#include "bootstrap/protocol.hpp"
#include "os/clock.hpp"
#include "os/error.hpp"
#include "os/processes.hpp"
#include "os/small_file.hpp"

namespace baton::bootstrap {
namespace {

// Never destroyed, since exit handlers may still use MPI.
struct Membership {
  std::shared_ptr<Manager> manager;
  std::shared_ptr<Bulletin> bulletin;
  int rank = 0;
  pid_t process = getpid();  // a forked copy is no member
  std::atomic<bool> over{false};
};
constinit std::atomic<Membership*> membership{nullptr};

Membership* current_membership() {
  Membership* own = membership;
  return own != nullptr && own->process == getpid() && !own->over ? own : nullptr;
}

// Runs after the program's exit handlers, one of which may finalise. Without a goodbye, launchers take the exit for a
// failure.
[[gnu::destructor]] void say_goodbye_at_exit() {
  const Membership* own = current_membership();
  if (own != nullptr && own->bulletin->own_sheet().presence == Presence::kLeft) say_goodbye_to_manager();
}

// The launcher's process on this node: the nearest ancestor that was not given the variable as we were. Nothing if an
// MPI process stands in between, since the place is then its own.
std::optional<pid_t> find_daemon(const char* variable) {
  const std::string entry = fmt::format("{0}{1}={2}{0}", '\0', variable, std::getenv(variable));
  pid_t ancestor = getppid();
  for (; ancestor > 1; ancestor = os::parent_of(ancestor)) {
    const std::string variables = '\0' + os::read_small_file(fmt::format("/proc/{}/environ", ancestor)).value_or("");
    if (variables.find(entry) == std::string::npos) break;
    if (!Bulletin::paths_in(ancestor).empty()) return std::nullopt;
  }
  return ancestor;
}

std::shared_ptr<Manager> try_pmi() {
  const std::optional<int> socket = number_in_variable("PMI_FD");
  const std::optional<int> rank = number_in_variable("PMI_RANK");
  const std::optional<int> size = number_in_variable("PMI_SIZE");
  struct stat status {};
  if (!socket || !rank || !size || *rank >= *size || fstat(*socket, &status) != 0 || !S_ISSOCK(status.st_mode))
    return {};
  fcntl(*socket, F_SETFD, FD_CLOEXEC);
  return connect_by_pmi(os::Descriptor(*socket), *rank, *size);
}

std::shared_ptr<Manager> try_pmix() {
  if (std::getenv("PMIX_NAMESPACE") == nullptr) return {};
  try {
    return connect_by_pmix();
  } catch (const Error& error) {
    if (error.cause() == Cause::kUnsupported && !has_peers()) return {};
    throw;
  }
}

}  // namespace

std::optional<Job> join_managed_job() {
  // Where both are set, a live socket is from the nearer launcher: Hydra's own daemons are often started by srun.
  for (const auto& [variable, connect] : {std::pair("PMI_FD", &try_pmi), std::pair("PMIX_RANK", &try_pmix)}) {
    if (std::getenv(variable) == nullptr) continue;
    const std::optional<pid_t> daemon = find_daemon(variable);
    if (!daemon) return std::nullopt;
    const std::shared_ptr<Manager> manager = connect();
    if (!manager) continue;

    if (*daemon > 1) prctl(PR_SET_PTRACER, *daemon);  // as under Baton's launcher
    Job job = gather(manager);
    membership = new Membership{manager, job.bulletin, job.rank};
    job.application = number_in_variable(kProgramVariable).value_or(job.application);
    return job;
  }
  require_no_peers();
  return std::nullopt;
}

void say_goodbye_to_manager() noexcept {
  Membership* own = current_membership();
  if (own != nullptr && !own->over.exchange(true)) own->manager->finalize();
}

namespace {

// Hydra ends the job without reading what is still in the pipes.
void let_output_be_read() {
  const os::Nanoseconds deadline = os::now() + os::kSecond;
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat status {};
    if (fstat(stream, &status) != 0 || !S_ISFIFO(status.st_mode)) continue;
    for (int unread = 0; ioctl(stream, FIONREAD, &unread) == 0 && unread > 0 && os::now() < deadline;) usleep(1000);
  }
}

}  // namespace

void abort_managed_job(int code, Explained explained) noexcept {
  const Membership* own = current_membership();
  if (own == nullptr) return;
  own->bulletin->claim_last_word();   // so that no other rank reports our death
  if (explained == Explained::kNo) {  // srun, for one, would not say
    std::fprintf(stderr, "baton: rank %d aborted the job with code %d\n", own->rank, code);
  }
  let_output_be_read();
  own->manager->abort(exit_status_for(code));
}

}  // namespace baton::bootstrap

// An MPI program that does what its arguments say, in order. Each is [RANK:]ACTION[=VALUE].
#include <mpi.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace {

int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

int world_size() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

// Passes `count` numbers round a ring, and aborts if they arrive wrong.
void pass_round(int count) {
  const int before = (world_rank() + world_size() - 1) % world_size();
  const std::vector<int> mine(count, world_rank());
  std::vector<int> theirs(count, -1);
  MPI_Sendrecv(mine.data(), count, MPI_INT, (world_rank() + 1) % world_size(), 0, theirs.data(), count, MPI_INT, before,
               0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (theirs != std::vector<int>(count, before)) MPI_Abort(MPI_COMM_WORLD, 99);
}

void crash(int signal) {
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(signal, SIG_DFL);  // a sanitizer has its own handlers
  std::raise(signal);
}

void report_signal(int signal) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, signal);
  sigprocmask(SIG_BLOCK, &wanted, nullptr);
  std::puts("ready");
  std::printf("got %d\n", sigwaitinfo(&wanted, nullptr));
}

void act(const std::string& action, const std::string& value) {
  const int number = std::atoi(value.c_str());
  if (action == "init") MPI_Init(nullptr, nullptr);
  if (action == "finalize") MPI_Finalize();
  if (action == "barrier") MPI_Barrier(MPI_COMM_WORLD);
  if (action == "ring") pass_round(number);
  if (action == "abort") MPI_Abort(MPI_COMM_WORLD, number);
  if (action == "exit") _exit(number);
  if (action == "return") std::exit(number);
  if (action == "crash") crash(number);
  if (action == "await") report_signal(number);
  if (action == "print") std::puts(value.c_str());
  if (action == "who") std::printf("%s%d of %d\n", value.c_str(), world_rank(), world_size());
  if (action == "system" && std::system(value.c_str()) != 0) MPI_Abort(MPI_COMM_WORLD, 98);
  if (action == "fork" && fork() == 0) act(value, "");
  while (action == "hang") pause();
}

}  // namespace

int main(int count, char** arguments) {
  const char* rank = std::getenv("BATON_RANK");
  const std::string own_prefix = std::string(rank == nullptr ? "0" : rank) + ":";
  for (std::string step : std::vector<std::string>(arguments + 1, arguments + count)) {
    if (step.starts_with(own_prefix)) step.erase(0, own_prefix.size());
    const std::size_t equals = step.find('=');
    act(step.substr(0, equals), equals == std::string::npos ? "" : step.substr(equals + 1));
  }
  return 0;
}

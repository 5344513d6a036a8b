// The memory that a rank takes, after a ring and after an all-to-all. Usage: mpiexec -n N footprint [BYTES]
// It prints the most over the ranks of their proportional share plus page tables, less the program's own buffers,
// and exits with 1 if that is more than 8 MiB plus 32 KiB for each peer talked to.
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

namespace {

long kibibytes(const char* file, const std::string& field) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(field)) return std::stol(line.substr(field.size()));
  }
  return 0;
}

bool report(const char* after, int peers, long own_bytes, double start) {
  const double seconds = MPI_Wtime() - start;
  MPI_Barrier(MPI_COMM_WORLD);
  long used =
      kibibytes("/proc/self/smaps_rollup", "Pss:") + kibibytes("/proc/self/status", "VmPTE:") - own_bytes / 1024;
  MPI_Allreduce(MPI_IN_PLACE, &used, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const long allowed = 8192 + 32L * peers;
  if (rank == 0) std::printf("%s: %.2f s, %ld KiB of %ld allowed\n", after, seconds, used, allowed);
  return used <= allowed;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int words = std::max(1, (argc > 1 ? std::atoi(argv[1]) : 1024) / 4);
  std::vector<int> out(static_cast<std::size_t>(words) * ranks, rank);
  std::vector<int> in(out.size(), -1);
  const auto own_bytes = static_cast<long>(2 * sizeof(int) * out.size());
  const auto require_from = [&](int sender, std::size_t at) {
    if (std::count(&in[at], &in[at] + words, sender) != words) MPI_Abort(MPI_COMM_WORLD, 3);
  };

  double start = MPI_Wtime();
  const int previous = (rank + ranks - 1) % ranks;
  for (int round = 0; round < 100; ++round) {
    MPI_Sendrecv(out.data(), words, MPI_INT, (rank + 1) % ranks, 0, in.data(), words, MPI_INT, previous, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  require_from(previous, 0);
  bool within = report("ring", 2, own_bytes, start);

  start = MPI_Wtime();
  MPI_Alltoall(out.data(), words, MPI_INT, in.data(), words, MPI_INT, MPI_COMM_WORLD);
  for (int sender = 0; sender < ranks; ++sender) require_from(sender, static_cast<std::size_t>(sender) * words);
  within &= report("MPI_Alltoall", ranks - 1, own_bytes, start);

  start = MPI_Wtime();
  std::fill(in.begin(), in.end(), -1);
  std::vector<MPI_Request> requests;
  for (int other = 0; other < ranks; ++other) {
    const std::size_t at = static_cast<std::size_t>(other) * words;
    MPI_Irecv(&in[at], words, MPI_INT, other, 1, MPI_COMM_WORLD, &requests.emplace_back());
    MPI_Isend(&out[at], words, MPI_INT, other, 1, MPI_COMM_WORLD, &requests.emplace_back());
  }
  MPI_Waitall(2 * ranks, requests.data(), MPI_STATUSES_IGNORE);
  for (int sender = 0; sender < ranks; ++sender) require_from(sender, static_cast<std::size_t>(sender) * words);
  within &= report("messages between all pairs", ranks - 1, own_bytes, start);

  MPI_Finalize();
  return within ? 0 : 1;
}

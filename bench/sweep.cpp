// Looks for cliffs, in plain MPI. Usage: sweep OPERATION:BUFFERS:BYTES...   Prints each, its microseconds and
// placement.
//
// BUFFERS are "aligned", "unaligned", or "fresh": allocated and freed for each call. Each rank writes its input before
// the call and reads its output after it, and that is timed too.
#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "placement.hpp"

namespace {

int rank = 0;
int ranks = 0;

// `in` holds this rank's stamp. Returns the stamp that `out` should then start and end with.
using Operation = int (*)(const int* in, int* out, int count, int stamp);

int before() { return (rank + ranks - 1) % ranks; }
int after() { return (rank + 1) % ranks; }

int relay(const int* in, int* out, int count, int stamp) {
  if (rank == 0) MPI_Send(in, count, MPI_INT, after(), 0, MPI_COMM_WORLD);
  MPI_Recv(out, count, MPI_INT, before(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank != 0) MPI_Send(in, count, MPI_INT, after(), 0, MPI_COMM_WORLD);
  return stamp;
}

int exchange(const int* in, int* out, int count, int stamp) {
  std::array<MPI_Request, 2> requests{};
  MPI_Irecv(out, count, MPI_INT, before(), 0, MPI_COMM_WORLD, requests.data());
  MPI_Isend(in, count, MPI_INT, after(), 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  return stamp;
}

int bcast(const int* in, int* out, int count, int stamp) {
  const int root = stamp % ranks;
  MPI_Bcast(rank == root ? const_cast<int*>(in) : out, count, MPI_INT, root, MPI_COMM_WORLD);
  if (rank == root) out[0] = out[count - 1] = stamp;
  return stamp;
}

int allreduce(const int* in, int* out, int count, int stamp) {
  MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return stamp * ranks;
}

int alltoall(const int* in, int* out, int count, int stamp) {
  MPI_Alltoall(in, count / ranks, MPI_INT, out, count / ranks, MPI_INT, MPI_COMM_WORLD);
  return stamp;
}

const std::map<std::string, Operation> kOperations{
    {"relay", relay}, {"exchange", exchange}, {"bcast", bcast}, {"allreduce", allreduce}, {"alltoall", alltoall}};

using Memory = std::unique_ptr<int, decltype(&std::free)>;

Memory allocate(int count, bool aligned) {
  const std::size_t bytes = sizeof(int) * count;
  return {static_cast<int*>(aligned ? std::aligned_alloc(4096, bytes / 4096 * 4096 + 8192) : std::malloc(bytes)),
          std::free};
}

double measure(Operation operation, const std::string& buffers, int count) {
  constexpr int kLine = 16;
  const bool fresh = buffers == "fresh";
  const std::array kept{allocate(count, true), allocate(count, true)};
  int stamp = 0;
  const auto call = [&] {
    const std::array made{fresh ? allocate(count, false) : Memory(nullptr, std::free),
                          fresh ? allocate(count, false) : Memory(nullptr, std::free)};
    int* in = fresh ? made[0].get() : kept[0].get() + (buffers == "unaligned" ? 1 : 0);
    int* out = fresh ? made[1].get() : kept[1].get() + (buffers == "unaligned" ? 7 : 0);
    std::fill_n(in, count, ++stamp);
    const int wanted = operation(in, out, count, stamp);
    for (int at = 0; at < count; at += kLine) static_cast<void>(static_cast<volatile int&>(out[at]) + 0);
    if (out[0] != wanted || out[count - 1] != wanted) MPI_Abort(MPI_COMM_WORLD, 3);
  };
  const auto batch = [&](int calls) {
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = -MPI_Wtime();
    for (int made = 0; made < calls; ++made) call();
    seconds += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds / calls;
  };
  batch(std::clamp(2'000'000 / count, 2, 50));  // first touches of the library's buffers
  const int calls = std::clamp(static_cast<int>(1e-3 / batch(2)), 2, 1000);
  std::array<double, 7> times{};
  for (double& time : times) time = batch(calls);
  std::sort(times.begin(), times.end());
  return 1e6 * times[times.size() / 2];
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Placement placement;
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    const std::size_t first = word.find(':');
    const std::size_t last = word.rfind(':');
    const auto found = kOperations.find(word.substr(0, first));
    if (first == last || found == kOperations.end()) {
      std::fprintf(stderr, "sweep: '%s' is not OPERATION:BUFFERS:BYTES\n", word.c_str());
      MPI_Abort(MPI_COMM_WORLD, 2);
    }
    const int count = std::max(std::atoi(&word[last + 1]) / 4 / ranks, 1) * ranks;
    const std::string place = placement.measure();
    const double time = measure(found->second, word.substr(first + 1, last - first - 1), count);
    const bool stayed = placement.measure() == place;
    if (rank == 0) std::printf("%s %.4f %s\n", word.c_str(), time, stayed ? place.c_str() : "moved");
  }
  MPI_Finalize();
}

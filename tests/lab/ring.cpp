// ring ROUNDS: passes messages of several sizes round the ranks and sums over them, checking every value. Rank 0 says
// when the first round is over.
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

// A monitor of registered memory can leave a fault in the part that realloc adds unanswered for ever.
void grow_a_buffer_after_use(int left, int right) {
  constexpr int kSize = 1 << 20;
  void* buffer = std::calloc(2, kSize);
  auto* bytes = static_cast<char*>(buffer);
  MPI_Sendrecv(bytes, kSize, MPI_BYTE, right, 0, bytes + kSize, kSize, MPI_BYTE, left, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  buffer = std::realloc(buffer, 4 * kSize);
  std::fill_n(static_cast<volatile char*>(buffer), 4 * kSize, 1);
  std::free(buffer);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int left = (rank + ranks - 1) % ranks;
  grow_a_buffer_after_use(left, (rank + 1) % ranks);
  for (int round = 0, rounds = argc > 1 ? std::atoi(argv[1]) : 1; round < rounds; ++round) {
    for (const int count : {1, 5000, 300'000}) {
      const std::vector<int> own(count, rank + round);
      std::vector<int> got(count);
      MPI_Sendrecv(own.data(), count, MPI_INT, (rank + 1) % ranks, 0, got.data(), count, MPI_INT, MPI_ANY_SOURCE, 0,
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      if (std::ranges::count(got, left + round) != count) MPI_Abort(MPI_COMM_WORLD, 3);
      MPI_Allreduce(own.data(), got.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
      if (std::ranges::count(got, ranks * (ranks - 1) / 2 + ranks * round) != count) MPI_Abort(MPI_COMM_WORLD, 4);
    }
    if (rank == 0 && round == 0) {
      std::puts("the ring works");
      std::fflush(stdout);
    }
  }
  MPI_Finalize();
}

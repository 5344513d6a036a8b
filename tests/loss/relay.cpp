// relay BYTES COUNT [stream]: two ranks pass that many messages, back and forth or all one way, and check every byte.
// Each prints how long its messages took to come, in microseconds. The hosts of the lab share one clock.
#include <mpi.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "os/clock.hpp"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (argc < 3) MPI_Abort(MPI_COMM_WORLD, 2);
  const int words = std::atoi(argv[1]) / 8;
  const int count = std::atoi(argv[2]);
  std::vector<std::int64_t> message(words);
  std::vector<std::int64_t> times;
  MPI_Barrier(MPI_COMM_WORLD);  // connects

  // No two words of a run are alike, so a repeated, missing or misplaced piece shows. The first is the time.
  const auto word = [&](int number, int index) { return (std::int64_t{number} * words + index) * 0x1000'1001; };
  for (int number = 0; number < count; ++number) {
    if (rank == (argc > 3 ? 0 : number % 2)) {
      for (int index = 1; index < words; ++index) message[index] = word(number, index);
      message[0] = baton::os::now();
      MPI_Send(message.data(), words, MPI_INT64_T, 1 - rank, 0, MPI_COMM_WORLD);
      continue;
    }
    MPI_Recv(message.data(), words, MPI_INT64_T, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    times.push_back((baton::os::now() - message[0]) / baton::os::kMicrosecond);
    for (int index = 1; index < words; ++index) {
      if (message[index] != word(number, index)) MPI_Abort(MPI_COMM_WORLD, 3);
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
  int extra = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &extra, MPI_STATUS_IGNORE);
  if (extra != 0) MPI_Abort(MPI_COMM_WORLD, 4);
  MPI_Finalize();
  for (const std::int64_t time : times) std::printf("took %ld\n", static_cast<long>(time));
}

// Times one-sided operations between two ranks. It is a plain MPI program, so it builds and runs on any MPI.
//
//   one_sided [allocate|alloc_mem|malloc]...    the windows' memory; allocate if none is named
//
// Rank 0 prints "memory/operation/bytes microseconds": the median of several batches. Each operation is followed by
// MPI_Win_flush, in an epoch of MPI_Win_lock_all. The target waits in MPI_Barrier.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

constexpr int kLarge = 1 << 20;
constexpr int kTarget = 1;
constexpr double kBatchSeconds = 0.002;

template <class Operation>
double seconds_for(long repeats, Operation operation) {
  const double start = MPI_Wtime();
  for (long done = 0; done < repeats; ++done) operation();
  return MPI_Wtime() - start;
}

template <class Operation>
void measure(const std::string& memory, const char* name, int bytes, MPI_Win window, Operation operation) {
  const auto flushed = [&] {
    operation();
    MPI_Win_flush(kTarget, window);
  };
  seconds_for(4, flushed);
  long repeats = 1;
  while (seconds_for(repeats, flushed) < kBatchSeconds) repeats *= 2;
  std::array<double, 9> batches{};
  for (double& batch : batches) batch = seconds_for(repeats, flushed) / static_cast<double>(repeats);
  std::ranges::sort(batches);
  std::printf("%s/%s/%d %.4f\n", memory.c_str(), name, bytes, 1e6 * batches[batches.size() / 2]);
}

void measure_all(const std::string& memory, MPI_Win window) {
  std::vector<double> data(kLarge / sizeof(double), 1);
  MPI_Win_lock_all(0, window);
  const std::int64_t one = 1;
  std::int64_t before = 0;
  std::int64_t seen = 0;
  measure(memory, "fetch_and_op", 8, window,
          [&] { MPI_Fetch_and_op(&one, &before, MPI_INT64_T, kTarget, 0, MPI_SUM, window); });
  measure(memory, "compare_and_swap", 8, window,
          [&] { MPI_Compare_and_swap(&one, &before, &seen, MPI_INT64_T, kTarget, 0, window); });
  for (const int bytes : {8, kLarge}) {
    const int count = bytes / static_cast<int>(sizeof(double));
    measure(memory, "put", bytes, window,
            [&] { MPI_Put(data.data(), count, MPI_DOUBLE, kTarget, 0, count, MPI_DOUBLE, window); });
    measure(memory, "get", bytes, window,
            [&] { MPI_Get(data.data(), count, MPI_DOUBLE, kTarget, 0, count, MPI_DOUBLE, window); });
    measure(memory, "accumulate", bytes, window,
            [&] { MPI_Accumulate(data.data(), count, MPI_DOUBLE, kTarget, 0, count, MPI_DOUBLE, MPI_SUM, window); });
  }
  constexpr int kColumn = 4096;
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(kColumn, 1, 16, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  measure(memory, "put_strided", kColumn * sizeof(double), window,
          [&] { MPI_Put(data.data(), kColumn, MPI_DOUBLE, kTarget, 0, 1, column, window); });
  measure(memory, "get_strided", kColumn * sizeof(double), window,
          [&] { MPI_Get(data.data(), kColumn, MPI_DOUBLE, kTarget, 0, 1, column, window); });
  MPI_Type_free(&column);
  MPI_Win_unlock_all(window);
}

void run(const std::string& memory, int rank) {
  void* base = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  if (memory == "allocate") {
    MPI_Win_allocate(kLarge, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
  } else {
    if (memory == "alloc_mem") MPI_Alloc_mem(kLarge, MPI_INFO_NULL, &base);
    if (memory == "malloc") base = std::malloc(kLarge);
    MPI_Win_create(base, kLarge, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  }
  std::memset(base, 0, kLarge);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) measure_all(memory, window);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_free(&window);
  if (memory == "alloc_mem") MPI_Free_mem(base);
  if (memory == "malloc") std::free(base);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  std::vector<std::string> memories(argv + 1, argv + argc);
  if (memories.empty()) memories.emplace_back("allocate");
  const auto known = [](const std::string& name) {
    return name == "allocate" || name == "alloc_mem" || name == "malloc";
  };
  const bool usable = size == 2 && std::ranges::all_of(memories, known);
  if (usable) {
    for (const std::string& memory : memories) run(memory, rank);
  } else if (rank == 0) {
    std::fputs("usage: one_sided [allocate|alloc_mem|malloc]..., on 2 ranks\n", stderr);
  }
  MPI_Finalize();
  return usable ? 0 : 2;
}

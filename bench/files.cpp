// Times collective writes and reads of a file in which the ranks' blocks alternate. It is plain MPI, so that one
// binary can run on every library of an ABI.
//
// files PATH [MEBIBYTES [BLOCK_BYTES...]]
#include <mpi.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr int kRepeats = 3;

int rank = 0;
int ranks = 0;

// The slowest rank's milliseconds.
template <class Work>
double time_of(Work work) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  work();
  double seconds = MPI_Wtime() - start;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds * 1e3;
}

double median(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

// Each word of the file holds its own index.
void measure(const char* path, std::int64_t total_words, int block_words) {
  const auto words = static_cast<int>(total_words / ranks / block_words * block_words);
  std::vector<std::int64_t> mine(words);
  for (std::int64_t i = 0; i < words; ++i) mine[i] = (i / block_words * ranks + rank) * block_words + i % block_words;
  std::vector<std::int64_t> got(words);

  MPI_Datatype blocks = MPI_DATATYPE_NULL;
  MPI_Type_vector(words / block_words, block_words, block_words * ranks, MPI_INT64_T, &blocks);
  MPI_Type_commit(&blocks);

  std::vector<double> writes;
  std::vector<double> rewrites;
  std::vector<double> reads;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    MPI_File file = MPI_FILE_NULL;
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_view(file, MPI_Offset{8} * block_words * rank, MPI_INT64_T, blocks, "native", MPI_INFO_NULL);
    const auto write = [&] { MPI_File_write_at_all(file, 0, mine.data(), words, MPI_INT64_T, MPI_STATUS_IGNORE); };
    writes.push_back(time_of(write));
    rewrites.push_back(time_of(write));
    std::fill(got.begin(), got.end(), -1);
    reads.push_back(time_of([&] { MPI_File_read_at_all(file, 0, got.data(), words, MPI_INT64_T, MPI_STATUS_IGNORE); }));
    MPI_File_close(&file);
    if (got != mine) {
      std::fprintf(stderr, "rank %d read back other data than it wrote\n", rank);
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
  }
  MPI_Type_free(&blocks);
  if (rank == 0)
    std::printf("%9d %9.1f %9.1f %9.1f\n", block_words * 8, median(writes), median(rewrites), median(reads));
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  const std::int64_t words = (argc > 2 ? std::atoll(argv[2]) : 256) << 17;
  std::vector<int> blocks{1 << 10, 16 << 10, 64 << 10, 1 << 20};
  if (argc > 3) blocks.clear();
  for (int i = 3; i < argc; ++i) blocks.push_back(std::atoi(argv[i]));
  const auto unfit = [&](int block) { return block < 8 || block % 8 != 0 || block / 8 > words / ranks; };
  if (argc < 2 || words / ranks > INT32_MAX || std::any_of(blocks.begin(), blocks.end(), unfit)) {
    if (rank == 0) std::fputs("usage: files PATH [MEBIBYTES [BLOCK_BYTES...]], with blocks a multiple of 8\n", stderr);
    MPI_Finalize();
    return 2;
  }
  if (rank == 0) std::printf("%9s %9s %9s %9s  (milliseconds)\n", "block", "write", "rewrite", "read");
  for (const int block : blocks) measure(argv[1], words, block / 8);
  MPI_Finalize();
}

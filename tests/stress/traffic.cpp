// traffic SEED SECONDS THREADS: random messages, collectives and windows with checked data, for up to 63 ranks.
//
// It plays in spells. After each, rank 0 prints the rounds so far and the most that any rank holds: KiB of heap, KiB
// of shared memory, mappings and descriptors.
#include <malloc.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "round.hpp"

namespace baton::stress {
namespace {

constexpr int kRoundsInSpell = 40;

// The blocks of the memory files that this process has open, which counts what is allocated and no longer mapped.
std::array<Word, 2> shared_kibibytes_and_descriptors() {
  std::array<Word, 2> found{};
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    struct stat status {};
    if (stat(entry.path().c_str(), &status) == 0 && status.st_nlink == 0) found[0] += status.st_blocks / 2;
    ++found[1];
  }
  return found;
}

void print_holdings(std::uint64_t rounds, int rank) {
  std::ifstream maps("/proc/self/maps");
  const auto mappings = std::count(std::istreambuf_iterator(maps), {}, '\n');
  const auto [shared, descriptors] = shared_kibibytes_and_descriptors();
  const struct mallinfo2 heap = mallinfo2();
  std::array<Word, 4> most{(heap.uordblks + heap.hblkhd) / 1024, shared, static_cast<Word>(mappings), descriptors};
  MPI_Allreduce(MPI_IN_PLACE, most.data(), most.size(), MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD);
  if (rank != 0) return;
  std::printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", rounds, most[0], most[1], most[2],
              most[3]);
  std::fflush(stdout);
}

void play_spell(MPI_Comm comm, std::uint64_t first) {
  try {
    for (std::uint64_t seed = first; seed < first + kRoundsInSpell; ++seed) {
      Round round(comm, seed);
      play(round);
    }
  } catch (const std::bad_alloc&) {
    std::fputs("traffic: out of memory\n", stderr);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

void run(std::uint64_t seed, double seconds, int threads) {
  int provided = 0;
  int rank = 0;
  MPI_Init_thread(nullptr, nullptr, threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::vector<MPI_Comm> comms(threads, MPI_COMM_WORLD);
  for (int thread = 1; thread < threads; ++thread) MPI_Comm_dup(MPI_COMM_WORLD, &comms[thread]);

  const double end = MPI_Wtime() + seconds;
  std::uint64_t rounds = 0;
  const auto next_spell = [&] { return (seed << 32) + std::exchange(rounds, rounds + kRoundsInSpell); };
  for (int more = 1; more != 0; MPI_Bcast(&more, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
    std::vector<std::jthread> others;
    for (int thread = 1; thread < threads; ++thread) others.emplace_back(play_spell, comms[thread], next_spell());
    play_spell(MPI_COMM_WORLD, next_spell());
    others.clear();
    print_holdings(rounds, rank);
    more = MPI_Wtime() < end ? 1 : 0;
  }
  for (int thread = 1; thread < threads; ++thread) MPI_Comm_free(&comms[thread]);
  MPI_Finalize();
}

}  // namespace
}  // namespace baton::stress

int main(int count, char** arguments) {
  try {
    if (count != 4) throw std::invalid_argument("it needs SEED SECONDS THREADS");
    baton::stress::run(std::stoull(arguments[1]), std::stod(arguments[2]), std::stoi(arguments[3]));
  } catch (const std::system_error& error) {
    std::fprintf(stderr, "traffic: cannot start a thread, or read /proc: %s\n", error.what());
    return 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "traffic: %s\n", error.what());
    return 1;
  }
}

// Messages at sizes and in numbers where 32-bit counts and fixed tables give out. For two ranks.
#include <malloc.h>
#include <sys/mman.h>

#include <csignal>
#include <thread>
#include <vector>

#include "api/harness.hpp"

namespace baton::test {
namespace {

constexpr std::size_t kWords = std::size_t{3} << 27;

// `move` brings rank 0's words to rank 1. Untouched pages cost nothing, so only a word in each mebibyte is written.
void expect_three_gibibytes(void (*move)(std::uint64_t*)) {
  constexpr std::size_t kStep = (1 << 17) + 1;
  void* memory = mmap(nullptr, 8 * kWords, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  if (rank() == 1) madvise(memory, 8 * kWords, MADV_HUGEPAGE);
  auto* words = static_cast<std::uint64_t*>(memory);
  for (std::size_t at = kWords - 1; at < kWords && rank() == 0; at -= kStep) words[at] = at;
  move(words);
  for (std::size_t at = kWords - 1; at < kWords; at -= kStep) ASSERT_EQ(words[at] + words[at - 1], at);
  munmap(memory, 8 * kWords);
}

TEST(Scale, ThreeGibibytesTravelInOneMessage) {
  expect_three_gibibytes([](std::uint64_t* words) {
    if (rank() == 0) {
      MPI_Send(words, kWords, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD);
      return;
    }
    MPI_Status status;
    MPI_Recv(words, kWords, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD, &status);
    MPI_Count bytes = 0;
    MPI_Get_count_c(&status, MPI_BYTE, &bytes);
    EXPECT_EQ(static_cast<std::size_t>(bytes), 8 * kWords);
  });
}

TEST(Scale, ThreeGibibytesTravelInOneBroadcast) {
  expect_three_gibibytes([](std::uint64_t* words) { MPI_Bcast(words, kWords, MPI_UINT64_T, 0, MPI_COMM_WORLD); });
}

TEST(Scale, UnexpectedMessagesTakeMemoryInProportion) {
  constexpr int kMessages = 65'536;
  if (rank() == 0) {
    for (int tag = 0; tag < kMessages; ++tag) MPI_Send(&tag, 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
    return;
  }
  const std::size_t before = mallinfo2().uordblks;
  MPI_Probe(0, kMessages - 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT_LT(mallinfo2().uordblks, before + std::size_t{256} * kMessages);
  for (int tag = kMessages; tag-- > 0;) {
    int value = -1;
    MPI_Recv(&value, 1, MPI_INT, tag % 2 == 0 ? 0 : MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    ASSERT_EQ(value, tag);
  }
}

// Run by itself: the launcher must end the job and name the rank.
TEST(Death, DISABLED_APeerDiesInMidTransfer) {
  std::vector<char> data(64 << 20);
  if (rank() == 1) {
    std::thread([] {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      std::raise(SIGKILL);
    }).detach();
  }
  while (MPI_Sendrecv_replace(data.data(), static_cast<int>(data.size()), MPI_CHAR, 1 - rank(), 0, 1 - rank(), 0,
                              MPI_COMM_WORLD, MPI_STATUS_IGNORE) == MPI_SUCCESS) {
  }
  FAIL() << "a transfer returned an error";
}

}  // namespace
}  // namespace baton::test

// Making and ending communicators, mistakes, and faults.

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <deque>

#include "nccl/nccl.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is NCCL's
extern "C" ncclResult_t ncclCommShrink(ncclComm_t, int*, int, ncclComm_t*, ncclConfig_t*, int);

namespace baton::test {
namespace {

using Communicators = Nccl;

ncclConfig_t nonblocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

int ask(ncclResult_t (*question)(ncclComm_t, int*), ncclComm_t comm) {
  int answer = -1;
  ok(question(comm, &answer));
  return answer;
}

TEST_F(Communicators, KnowTheirRankSizeAndGpu) {
  EXPECT_EQ(ask(ncclCommUserRank, comm), rank());
  EXPECT_EQ(ask(ncclCommCount, comm), size());
  EXPECT_EQ(ask(ncclCommCuDevice, comm), use_gpu());
  int version = 0;
  ok(ncclGetVersion(&version));
  EXPECT_EQ(version, NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH));
}

// Rank 0 splits while its allreduce is still waiting for the others.
TEST_F(Communicators, SplitOrdersByKeyAndLeavesOutRanksWithNoColour) {
  const Array whole(filled(kMany, 1));
  const Array array(filled(kMany, rank() + 1));
  ncclComm_t part = comm;
  if (rank() == 0) sum_in_place(whole, kMany, comm, stream);
  ok(ncclCommSplit(comm, rank() == 0 ? NCCL_SPLIT_NOCOLOR : 3, -rank(), &part, nullptr));
  if (rank() != 0) sum_in_place(whole, kMany, comm, stream);
  if (rank() == 0) {
    EXPECT_EQ(part, nullptr);
  } else {
    EXPECT_EQ(ask(ncclCommUserRank, part), size() - 1 - rank());
    sum_in_place(array, kMany, part, stream);
    ok(ncclCommDestroy(part));
    EXPECT_TRUE(same(array.read(), filled(kMany, triangle - 1)));
  }
  synchronize();
  EXPECT_TRUE(same(whole.read(), filled(kMany, size())));
}

TEST_F(Communicators, NonblockingOnesReportTheirProgress) {
  ncclConfig_t config = nonblocking();
  const ncclUniqueId id = shared_id();
  const Array array(filled(kMany, rank() + 1));
  ncclComm_t made = nullptr;
  if (rank() != 0) MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_EQ(ncclCommInitRankConfig(&made, size(), id, rank(), &config), ncclInProgress);
  if (rank() == 0) {
    EXPECT_EQ(state_after(ncclSuccess, made), ncclInProgress);
    EXPECT_TRUE(is_refusal(ncclBcast(array.data(), 1, ncclInt, 0, made, stream), ncclInvalidUsage, "not ready"));
    MPI_Barrier(MPI_COMM_WORLD);
  }
  ok(state_after(ncclInProgress, made));

  ncclComm_t child = nullptr;
  EXPECT_EQ(ncclCommSplit(made, 0, 0, &child, nullptr), ncclInProgress);
  ok(state_after(ncclInProgress, made));
  ok(ncclCommDestroy(made));
  sum_in_place(array, kMany, child, stream);
  EXPECT_EQ(ncclCommFinalize(child), ncclInProgress);
  ok(state_after(ncclInProgress, child));
  EXPECT_TRUE(same(array.read(), filled(kMany, triangle)));
  ok(ncclCommDestroy(child));
}

// One thread drives three ranks, each on the default stream of its GPU.
TEST(OneProcess, InitAllMakesRanksThatMayShareAGpuAndAStream) {
  if (rank() != 0) return;
  int gpus = 0;
  use_gpu();
  cuda("cuDeviceGetCount", &gpus);
  const std::array devices = {0, 1 % gpus, 0};
  std::array<ncclComm_t, 3> comms{};
  ok(ncclCommInitAll(comms.data(), 3, devices.data()));
  for (const std::size_t count : {kFew, 10 * kMany}) {
    std::deque<Array> arrays;
    ok(ncclGroupStart());
    for (int member = 0; member < 3; ++member) {
      const Array& array =
          arrays.emplace_back(filled(count, member + 1), devices[member] == 0 ? Place::kDevice : Place::kManaged);
      ok(ncclAllReduce(array.data(), array.data(), count, ncclInt32, ncclSum, comms[member], nullptr));
    }
    ok(ncclGroupEnd());
    for (ncclComm_t comm : comms) ok(ncclCommFinalize(comm));
    for (const Array& array : arrays) EXPECT_TRUE(same(array.read(), filled(count, 6)));
  }
  for (ncclComm_t comm : comms) ok(ncclCommDestroy(comm));
}

TEST(OneProcess, OneGraphHoldsTwoRanksOnTwoBranches) {
  if (rank() != 0) return;
  const std::array devices = {use_gpu(), use_gpu()};
  std::array<ncclComm_t, 2> comms{};
  ok(ncclCommInitAll(comms.data(), 2, devices.data()));
  const std::array streams = {new_stream(), new_stream()};
  const std::array arrays = {Array(filled(kMany, 1)), Array(filled(kMany, 2))};
  const Graph graph(streams[0], [&] {
    order(streams[0], streams[1]);
    ok(ncclGroupStart());
    for (const int member : {0, 1}) {
      void* const data = arrays[member].data();
      ok(ncclAllReduce(data, data, kMany, ncclInt32, ncclSum, comms[member],
                       static_cast<cudaStream_t>(streams[member])));
    }
    ok(ncclGroupEnd());
    order(streams[1], streams[0]);
  });
  for (int launch = 0; launch < 2; ++launch) graph.launch(streams[0]);
  for (ncclComm_t comm : comms) ok(ncclCommDestroy(comm));
  for (const Array& array : arrays) EXPECT_TRUE(same(array.read(), filled(kMany, 6)));
}

TEST_F(Communicators, GiveBackTheirDeviceMemory) {
  if (size() != 2) GTEST_SKIP() << "two ranks show it";
  const Array array(filled(kMany, 1));
  const auto use_one = [&] {
    ncclComm_t made = nullptr;
    ok(ncclCommInitRank(&made, size(), shared_id(), rank()));
    Graph(stream, [&] { sum_in_place(array, kMany, made, stream); }).launch(stream);
    synchronize();
    ok(ncclCommDestroy(made));
    MPI_Barrier(MPI_COMM_WORLD);
    const std::size_t free = free_device_memory();
    MPI_Barrier(MPI_COMM_WORLD);
    return free;
  };
  // A graph lets go of its memory in its own time, so some rounds may end with more in use.
  const std::size_t before = use_one();
  EXPECT_GE(std::max({use_one(), use_one(), use_one()}), before);
}

TEST_F(Communicators, OwnMemoryServesAsABuffer) {
  const Array array(filled(kFew, rank() + 1));
  void* memory = nullptr;
  void* registration = nullptr;
  ok(ncclMemAlloc(&memory, 4 * kFew));
  ok(ncclCommRegister(comm, memory, 4 * kFew, &registration));
  ok(ncclAllReduce(array.data(), memory, kFew, ncclInt32, ncclSum, comm, stream));
  ok(ncclAllReduce(memory, array.data(), kFew, ncclInt32, ncclMax, comm, stream));
  synchronize();
  ok(ncclCommDeregister(comm, registration));
  ok(ncclMemFree(memory));
  EXPECT_TRUE(same(array.read(), filled(kFew, triangle)));
}

// ---- Mistakes

TEST_F(Communicators, MistakesAreNamedAndDoNoHarm) {
  const Array array(filled(kFew, 1));
  void* const data = array.data();
  if (rank() == 0) {
    const auto bad = [](ncclResult_t result, const char* text) {
      return is_refusal(result, ncclInvalidArgument, text);
    };
    const auto sum = [&](void* buffer, std::size_t count, ncclDataType_t type = ncclInt, ncclRedOp_t op = ncclSum) {
      return ncclAllReduce(buffer, buffer, count, type, op, comm, stream);
    };
    int on_host = 0;
    EXPECT_TRUE(bad(sum(&on_host, 1), "neither live device memory nor pinned"));
    EXPECT_TRUE(bad(sum(nullptr, 1), "neither live device memory nor pinned"));
    EXPECT_TRUE(bad(sum(data, 1 << 28), "do not fit"));
    EXPECT_TRUE(bad(sum(data, SIZE_MAX / 2), "count is"));
    EXPECT_TRUE(bad(sum(array.data() + 1, 1), "not aligned"));
    EXPECT_TRUE(bad(sum(data, 1, ncclNumTypes), "ncclAllReduce: datatype is 12"));
    EXPECT_TRUE(bad(sum(data, 1, ncclInt, ncclRedOp_t(77)), "op is 77"));
    EXPECT_TRUE(bad(ncclBcast(data, 1, ncclInt, size(), comm, stream), "root is"));
    EXPECT_TRUE(bad(ncclSend(data, 1, ncclInt, -1, comm, stream), "peer is -1 on rank 0"));
    EXPECT_TRUE(bad(ncclCommCount(nullptr, &on_host), "not a communicator"));
    EXPECT_TRUE(is_refusal(ncclSend(data, 1, ncclInt, 0, comm, stream), ncclInvalidUsage, "to itself"));
    EXPECT_TRUE(is_refusal(ncclGroupEnd(), ncclInvalidUsage, "ncclGroupStart"));
    EXPECT_TRUE(is_refusal(ncclCommShrink(comm, nullptr, 0, nullptr, nullptr, 0), ncclInvalidUsage, "ncclCommShrink"));

    ncclRedOp_t op{};
    ok(ncclRedOpCreatePreMulSum(&op, &on_host, ncclInt, ncclScalarHostImmediate, comm));
    EXPECT_TRUE(bad(sum(data, 1, ncclFloat, op), "op was created for datatype 2"));

    ncclComm_t made = comm;
    ncclConfig_t blank{};
    EXPECT_TRUE(bad(ncclCommInitRank(&made, 2, {}, 2), "rank is 2"));
    EXPECT_TRUE(bad(ncclCommInitRankConfig(&made, 1, {}, 0, &blank), "NCCL_CONFIG_INITIALIZER"));
    EXPECT_EQ(ncclCommInitRank(&made, 1, {}, 0), ncclInvalidArgument);
    EXPECT_EQ(made, nullptr);
    const int device = 99;
    EXPECT_TRUE(bad(ncclCommInitAll(&made, 1, &device), "there is no GPU 99"));

    ok(ncclGroupStart());
    ok(sum(data, kFew));
    EXPECT_TRUE(bad(sum(data, 1, ncclNumTypes), "datatype"));
    EXPECT_EQ(ncclGroupEnd(), ncclInvalidArgument);
    ok(ncclGroupStart());
    ok(sum(data, kFew));
    ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
    EXPECT_TRUE(is_refusal(ncclGroupSimulateEnd(&estimate), ncclInvalidUsage, "ncclGroupSimulateEnd"));
    ok(sum(nullptr, 0));
  }
  sum_in_place(array, kFew, comm, stream);
  synchronize();
  EXPECT_TRUE(same(array.read(), filled(kFew, size())));
}

// ---- Faults

class Faults : public Nccl {
 protected:
  // The stream must not go on as if all were well.
  void expect_failure(ncclResult_t expected, std::string_view text) {
    EXPECT_TRUE(is_refusal(state_after(ncclSuccess, comm), expected, text));
    EXPECT_TRUE(stream_is_busy());
    EXPECT_TRUE(is_refusal(ncclBcast(array.data(), 1, ncclInt, 0, comm, stream), expected, text));
    abort();
  }
  void abort() {
    ok(ncclCommAbort(comm));
    synchronize();
    EXPECT_TRUE(is_refusal(ncclCommAbort(std::exchange(comm, nullptr)), ncclInvalidArgument, "destroyed"));
  }

  const Array array{filled(kMany, 1)};
};

TEST_F(Faults, RanksThatDisagreeAboutALongCallAreTold) {
  sum_in_place(array, kMany - (rank() == 0 ? 1 : 0), comm, stream);
  expect_failure(ncclInvalidUsage, "bytes");
}

TEST_F(Faults, RanksThatDisagreeAboutTheRouteAreTold) {
  if (std::getenv("BATON_GPU_ARENA_FROM") == nullptr) GTEST_SKIP() << "both calls are short";
  ok(ncclAlltoAll(array.data(), array.data(), rank() == 0 ? kFew : kMany / size(), ncclInt32, comm, stream));
  expect_failure(ncclInvalidUsage, "called ncclAlltoAll of more data");
}

TEST_F(Faults, AbortFromAnotherThreadFreesTheStreamAndTellsThePeers) {
  if (rank() == 0) {
    ok(ncclRecv(array.data(), kMany, ncclInt32, 1, comm, stream));
    sum_in_place(array, kMany, comm, stream);
    EXPECT_TRUE(stream_is_busy());
    MPI_Barrier(MPI_COMM_WORLD);
    std::thread watchdog([&] { EXPECT_EQ(ncclCommAbort(std::exchange(comm, nullptr)), ncclSuccess); });
    synchronize();
    watchdog.join();
  } else {
    sum_in_place(array, kMany, comm, stream);
    MPI_Barrier(MPI_COMM_WORLD);
    expect_failure(ncclRemoteError, "rank 0");
  }
}

TEST_F(Faults, GraphThatOutlivesItsCommunicatorDoesNotHang) {
  const Graph graph(stream, [&] { sum_in_place(array, kMany, comm, stream); });
  abort();
  graph.launch(stream);
  EXPECT_EQ(try_cuda("cuStreamSynchronize", stream), 0);
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_F(Faults, AbortEndsAnInitThatWaitsForRanks) {
  ncclConfig_t config = nonblocking();
  ncclUniqueId id{};
  ncclComm_t lonely = nullptr;
  ok(ncclGetUniqueId(&id));
  EXPECT_EQ(ncclCommInitRankConfig(&lonely, 2, id, 0, &config), ncclInProgress);
  EXPECT_EQ(ncclCommAbort(lonely), ncclSuccess);
}

TEST_F(Faults, AbortEndsAFinalizeWhoseStreamWaitsForAnotherCommunicator) {
  ncclConfig_t config = nonblocking();
  ncclComm_t other = nullptr;
  ok(ncclCommSplit(comm, 0, 0, &other, &config));
  if (rank() == 0) {
    sum_in_place(array, kMany, comm, stream);
    sum_in_place(array, kFew, other, stream);
    EXPECT_EQ(ncclCommFinalize(other), ncclInProgress);
    EXPECT_TRUE(stream_is_busy());
  }
  ok(ncclCommAbort(other));
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank() != 0) sum_in_place(array, kMany, comm, stream);
  synchronize();
  EXPECT_TRUE(same(array.read(), filled(kMany, size())));
}

// It needs the double, and has a run to itself since it spoils rank 0's context.
TEST_F(Faults, DISABLED_GpuThatFailsIsEveryRanksError) {
  if (rank() != 0) {
    sum_in_place(array, kMany, comm, stream);
    MPI_Barrier(MPI_COMM_WORLD);
    return expect_failure(ncclUnhandledCudaError, "illegal memory access");
  }
  cuda("cuDoubleStray");
  EXPECT_NE(try_cuda("cuCtxSynchronize"), 0);
  MPI_Barrier(MPI_COMM_WORLD);
  const ncclResult_t result = ncclBcast(array.data(), 1, ncclInt, 0, comm, stream);
  EXPECT_TRUE(is_refusal(result, ncclUnhandledCudaError, "illegal memory access"));
  ok(ncclCommAbort(std::exchange(comm, nullptr)));
}

TEST_F(Faults, TimeoutNamesTheRankThatIsLate) {
  if (std::getenv("BATON_NCCL_TIMEOUT") == nullptr) GTEST_SKIP() << "there is no timeout";
  if (rank() != 1) {
    sum_in_place(array, kMany, comm, stream);
    expect_failure(ncclRemoteError, "rank 1");
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

// The last rank is a process outside the MPI job, so that the launcher does not end the others. It reads the id and
// the size from its input, takes part in one call, and dies.
TEST(Victim, DISABLED_Run) {
  std::pair<ncclUniqueId, int> orders{};
  ASSERT_EQ(read(STDIN_FILENO, static_cast<void*>(&orders), sizeof orders), sizeof orders);
  const Array array(filled(kMany, 1));
  ncclComm_t comm = nullptr;
  ok(ncclCommInitRank(&comm, orders.second + 1, orders.first, orders.second));
  ok(ncclAllReduce(array.data(), array.data(), kMany, ncclInt32, ncclSum, comm, nullptr));
  char go = 0;
  EXPECT_EQ(read(STDIN_FILENO, &go, 1), 0);
  raise(SIGKILL);
}

TEST_F(Faults, KilledRankIsNamed) {
  const std::pair orders{shared_id(), size()};
  std::array<int, 2> line{};
  pid_t victim = 0;
  if (rank() == 0) {
    ASSERT_EQ(pipe2(line.data(), O_CLOEXEC), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, line[0], STDIN_FILENO);
    std::array<const char*, 4> words = {"victim", "--gtest_filter=Victim.*", "--gtest_also_run_disabled_tests"};
    ASSERT_EQ(posix_spawn(&victim, "/proc/self/exe", &actions, nullptr, const_cast<char**>(words.data()), environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    ASSERT_EQ(write(line[1], &orders, sizeof orders), sizeof orders);
  }
  ok(ncclCommDestroy(comm));
  ok(ncclCommInitRank(&comm, size() + 1, orders.first, rank()));
  sum_in_place(array, kMany, comm, stream);
  synchronize();
  EXPECT_TRUE(same(array.read(), filled(kMany, size() + 1)));

  sum_in_place(array, kMany, comm, stream);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank() == 0) {
    for (const int end : line) close(end);
    waitpid(victim, nullptr, 0);
  }
  expect_failure(ncclRemoteError, "rank " + std::to_string(size()));
}

}  // namespace
}  // namespace baton::test

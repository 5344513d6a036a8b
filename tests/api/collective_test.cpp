#include <sys/resource.h>

#include <chrono>
#include <cstring>
#include <numeric>
#include <thread>
#include <vector>

#include "api/forms.hpp"

namespace baton::test {
namespace {

using Ints = std::vector<int>;

// `each(i)` for i from 0 to count - 1.
template <class Each>
Ints listed(int count, Each each) {
  Ints values(count);
  for (int i = 0; i < count; ++i) values[i] = each(i);
  return values;
}

// Block i holds one int, and the blocks lie backwards with gaps between them.
struct Backwards {
  explicit Backwards(int count)
      : counts(count, 1), displacements(listed(count, [&](int i) { return 2 * (count - 1 - i); })) {}

  template <class Each>
  [[nodiscard]] Ints holding(Each each) const {
    Ints values(2 * counts.size(), -1);
    for (int i = 0; i < std::ssize(counts); ++i) values[displacements[i]] = each(i);
    return values;
  }

  Ints counts;
  Ints displacements;
};

const auto unset = [](int) { return -1; };
const auto itself = [](int i) { return i; };

class Collective : public Forms {
 protected:
  const int me = rank();
  const int ranks = size();
  const int root = ranks - 1;
  MPI_Comm world = MPI_COMM_WORLD;
};

TEST_P(Collective, BroadcastTakesDifferentTypesOfOneSignatureAtEverySize) {
  call(MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init, world);
  for (int count = 1; count < 1'000'000; count = 5 * count + 1) {
    MPI_Datatype spaced = MPI_DATATYPE_NULL;
    MPI_Type_vector(count, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    const int stride = 1 + me % 2;
    const Ints expected = listed(stride * count, [&](int i) { return i % stride == 0 ? i / stride : -1; });
    Ints data = me == root ? expected : Ints(expected.size(), -1);
    call(MPI_Bcast, MPI_Ibcast, MPI_Bcast_init, data.data(), stride == 2 ? 1 : count, stride == 2 ? spaced : MPI_INT,
         root, world);
    EXPECT_TRUE(data == expected) << count;
    MPI_Type_free(&spaced);
  }
}

TEST_P(Collective, GatherAndScatterIgnoreTheRootsArgumentsElsewhere) {
  Ints all(ranks, -1);
  void* at_root = me == root ? all.data() : nullptr;
  const int count = me == root ? 1 : -5;
  MPI_Datatype type = me == root ? MPI_INT : MPI_DATATYPE_NULL;
  call(MPI_Gather, MPI_Igather, MPI_Gather_init, &me, 1, MPI_INT, at_root, count, type, root, world);
  EXPECT_EQ(all, me == root ? listed(ranks, itself) : Ints(ranks, -1));
  int mine = -1;
  call(MPI_Scatter, MPI_Iscatter, MPI_Scatter_init, at_root, count, type, &mine, 1, MPI_INT, root, world);
  EXPECT_EQ(mine, me);
}

TEST_P(Collective, GathervAndScattervWorkInPlace) {
  const Backwards layout(ranks);
  Ints all = layout.holding([&](int i) { return i == me ? me : -1; });
  int mine = me;
  void* own = me == root ? MPI_IN_PLACE : &mine;
  const int* counts = me == root ? layout.counts.data() : nullptr;
  call(MPI_Gatherv, MPI_Igatherv, MPI_Gatherv_init, own, 1, MPI_INT, all.data(), counts, layout.displacements.data(),
       MPI_INT, root, world);
  EXPECT_TRUE(me != root || all == layout.holding(itself));
  mine = -1;
  call(MPI_Scatterv, MPI_Iscatterv, MPI_Scatterv_init, all.data(), counts, layout.displacements.data(), MPI_INT, own, 1,
       MPI_INT, root, world);
  EXPECT_EQ(mine, me == root ? -1 : me);
}

TEST_P(Collective, Allgather) {
  Ints all = listed(ranks, [&](int i) { return i == me ? me : -1; });
  call(MPI_Allgather, MPI_Iallgather, MPI_Allgather_init, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all.data(), 1, MPI_INT,
       world);
  EXPECT_EQ(all, listed(ranks, itself));

  const Backwards layout(ranks);
  const std::vector<MPI_Count> counts(layout.counts.begin(), layout.counts.end());
  const std::vector<MPI_Aint> displacements(layout.displacements.begin(), layout.displacements.end());
  all = layout.holding(unset);
  call(MPI_Allgatherv_c, MPI_Iallgatherv_c, MPI_Allgatherv_init_c, &me, 1, MPI_INT, all.data(), counts.data(),
       displacements.data(), MPI_INT, world);
  EXPECT_EQ(all, layout.holding(itself));
}

TEST_P(Collective, Alltoall) {
  const auto from_me = [&](int to) { return 100 * me + to; };
  const auto to_me = [&](int from) { return 100 * from + me; };
  const Ints out = listed(ranks, from_me);
  Ints in(ranks);
  call(MPI_Alltoall, MPI_Ialltoall, MPI_Alltoall_init, out.data(), 1, MPI_INT, in.data(), 1, MPI_INT, world);
  EXPECT_EQ(in, listed(ranks, to_me));

  const Backwards layout(ranks);
  in = layout.holding(from_me);
  call(MPI_Alltoallv, MPI_Ialltoallv, MPI_Alltoallv_init, MPI_IN_PLACE, nullptr, nullptr, MPI_DATATYPE_NULL, in.data(),
       layout.counts.data(), layout.displacements.data(), MPI_INT, world);
  EXPECT_EQ(in, layout.holding(to_me));

  in = layout.holding(unset);
  const std::vector<MPI_Datatype> types(ranks, MPI_INT);
  const Ints out_offsets = listed(ranks, [](int i) { return 4 * i; });
  const Ints in_offsets = listed(ranks, [&](int i) { return 4 * layout.displacements[i]; });
  call(MPI_Alltoallw, MPI_Ialltoallw, MPI_Alltoallw_init, out.data(), layout.counts.data(), out_offsets.data(),
       types.data(), in.data(), layout.counts.data(), in_offsets.data(), types.data(), world);
  EXPECT_EQ(in, layout.holding(to_me));
}

TEST_P(Collective, ReduceWorksInPlaceAtAnyRoot) {
  for (const int count : {1, 300, 300'000}) {
    Ints data = listed(count, [&](int i) { return i + me; });
    call(MPI_Reduce, MPI_Ireduce, MPI_Reduce_init, me == root ? MPI_IN_PLACE : data.data(),
         me == root ? data.data() : nullptr, count, MPI_INT, MPI_SUM, root, world);
    EXPECT_TRUE(data == listed(count, [&](int i) { return me == root ? ranks * i + ranks * root / 2 : i + me; }))
        << count;
  }
}

TEST_P(Collective, AllreduceOfPairs) {
  struct Pair {
    double value;
    int index;
  };
  const std::vector<Pair> mine(5000, {me == ranks / 2 ? 1.0 : 2.0, me});
  std::vector<Pair> least(mine.size());
  call(MPI_Allreduce, MPI_Iallreduce, MPI_Allreduce_init, mine.data(), least.data(), 5000, MPI_DOUBLE_INT, MPI_MINLOC,
       world);
  EXPECT_EQ(least.back().value, 1.0);
  EXPECT_EQ(least.back().index, ranks / 2);
}

TEST_P(Collective, ReduceScatter) {
  const Ints counts = listed(ranks, itself);
  Ints data = listed(ranks * ranks, itself);
  call(MPI_Reduce_scatter, MPI_Ireduce_scatter, MPI_Reduce_scatter_init, MPI_IN_PLACE, data.data(), counts.data(),
       MPI_INT, MPI_SUM, world);
  EXPECT_EQ(Ints(data.begin(), data.begin() + me), listed(me, [&](int i) { return ranks * (me * (me - 1) / 2 + i); }));
  int mine = -1;
  call(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, MPI_Reduce_scatter_block_init, counts.data(), &mine, 1,
       MPI_INT, MPI_SUM, world);
  EXPECT_EQ(mine, ranks * me);
}

TEST_P(Collective, ScansKeepRankOrder) {
  MPI_Op leftmost = MPI_OP_NULL;
  MPI_Op_create([](void* in, void* inout, int* count,
                   MPI_Datatype*) { std::copy_n(static_cast<int*>(in), *count, static_cast<int*>(inout)); },
                0, &leftmost);
  int result = -1;
  call(MPI_Scan, MPI_Iscan, MPI_Scan_init, &me, &result, 1, MPI_INT, leftmost, world);
  EXPECT_EQ(result, 0);
  MPI_Op_free(&leftmost);
  result = -1;
  call(MPI_Exscan, MPI_Iexscan, MPI_Exscan_init, &me, me == 0 ? nullptr : &result, 1, MPI_INT, MPI_MAX, world);
  EXPECT_EQ(result, me - 1);
}

TEST_P(Collective, BetweenTwoGroups) {
  if (ranks == 1) GTEST_SKIP();
  const int boundary = ranks / 2;
  const bool low = me < boundary;
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm both = MPI_COMM_NULL;
  MPI_Comm_split(world, low ? 0 : 1, 0, &half);
  MPI_Intercomm_create(half, 0, world, low ? boundary : 0, 0, &both);
  const Ints others = listed(ranks - size(half), [&](int i) { return low ? boundary + i : i; });
  const int their_sum = std::accumulate(others.begin(), others.end(), 0);
  const int last = low ? ranks - boundary - 1 : me == root ? MPI_ROOT : MPI_PROC_NULL;

  call(MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init, both);
  int value = me;
  call(MPI_Bcast, MPI_Ibcast, MPI_Bcast_init, &value, 1, MPI_INT, last, both);
  EXPECT_EQ(value, low ? root : me);
  call(MPI_Reduce, MPI_Ireduce, MPI_Reduce_init, &me, &value, 1, MPI_INT, MPI_SUM, last, both);
  EXPECT_TRUE(me != root || value == their_sum);
  const bool idle = last == MPI_PROC_NULL;  // mpi4py then passes no bytes, whatever the operation
  call(MPI_Reduce, MPI_Ireduce, MPI_Reduce_init, &me, &value, idle ? 0 : 1, idle ? MPI_BYTE : MPI_INT, MPI_MAX, last,
       both);
  EXPECT_TRUE(me != root || value == boundary - 1);
  call(MPI_Allreduce, MPI_Iallreduce, MPI_Allreduce_init, &me, &value, 1, MPI_INT, MPI_SUM, both);
  EXPECT_EQ(value, their_sum);

  Ints all(others.size());
  call(MPI_Gather, MPI_Igather, MPI_Gather_init, &me, 1, MPI_INT, all.data(), 1, MPI_INT, last, both);
  call(MPI_Scatter, MPI_Iscatter, MPI_Scatter_init, all.data(), 1, MPI_INT, &value, 1, MPI_INT, last, both);
  EXPECT_EQ(value, low ? me : their_sum);
  call(MPI_Allgather, MPI_Iallgather, MPI_Allgather_init, &me, 1, MPI_INT, all.data(), 1, MPI_INT, both);
  EXPECT_EQ(all, others);
  call(MPI_Alltoall, MPI_Ialltoall, MPI_Alltoall_init, others.data(), 1, MPI_INT, all.data(), 1, MPI_INT, both);
  EXPECT_EQ(all, Ints(others.size(), me));

  const int block = static_cast<int>(others.size());
  const Ints operand(block * size(half), me);
  call(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, MPI_Reduce_scatter_block_init, operand.data(), all.data(),
       block, MPI_INT, MPI_SUM, both);
  EXPECT_EQ(all, Ints(block, their_sum));
  MPI_Comm_free(&both);
  MPI_Comm_free(&half);
}

INSTANTIATE_TEST_SUITE_P(Forms, Collective, all_forms());

TEST(Collectives, PersistentOnesStartInAnyOrderAndOutliveTheirArguments) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Datatype ends = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
  MPI_Type_commit(&ends);
  int sum = 0;
  Ints data(3);
  std::array<MPI_Request, 2> requests{};
  MPI_Allreduce_init(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, requests.data());
  MPI_Bcast_init(data.data(), 1, ends, 0, comm, MPI_INFO_NULL, &requests[1]);
  MPI_Type_free(&ends);
  MPI_Comm_free(&comm);
  for (int round = 1; round < 4; ++round) {
    sum = round;
    std::fill(data.begin(), data.end(), round + rank());
    MPI_Start(&requests[rank() % 2]);
    MPI_Start(&requests[1 - rank() % 2]);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT_EQ(sum, round * size());
    EXPECT_EQ(data, Ints({round, round + rank(), round}));
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

TEST(Collectives, NonblockingOnesMoveOnDuringOtherCalls) {
  std::vector<MPI_Request> requests(300);
  Ints sums = listed(300, itself);
  for (int i = 0; i < 300; ++i)
    MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[i]);
  if (rank() == 0) MPI_Waitall(300, requests.data(), MPI_STATUSES_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Waitall(300, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_EQ(sums, listed(300, [](int i) { return i * size(); }));
}

TEST(Collectives, ThreadsUseTheirOwnCommunicatorsAtOnce) {
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 3; ++thread) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    threads.emplace_back([=]() mutable {
      for (int round = 0; round < 30; ++round) {
        Ints data(round % 3 == 0 ? 20'000 : round, thread);
        MPI_Allreduce(MPI_IN_PLACE, data.data(), static_cast<int>(data.size()), MPI_INT, MPI_SUM, comm);
        EXPECT_TRUE(data == Ints(data.size(), thread * size()));
      }
      MPI_Comm_free(&comm);
    });
  }
}

TEST(Collectives, ARootFarAheadOfTheOthersUsesBoundedMemory) {
  const auto peak_kib = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  const long before = peak_kib();
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &other);
  // The others stay inside MPI meanwhile, so they take in all that the root is allowed to send.
  const auto until = std::chrono::steady_clock::now() + std::chrono::milliseconds(150);
  for (int found = 0; rank() != 0 && std::chrono::steady_clock::now() < until; std::this_thread::yield()) {
    MPI_Iprobe(0, 0, other, &found, MPI_STATUS_IGNORE);
  }
  Ints data(8192);
  for (int round = 0; round < 8192; ++round) {  // 256 MiB
    data.back() = rank() == 0 ? round : -1;
    MPI_Bcast(data.data(), 8192, MPI_INT, 0, MPI_COMM_WORLD);
    ASSERT_EQ(data.back(), round);
  }
  EXPECT_LT(peak_kib() - before, 128 << 10);
  MPI_Comm_free(&other);
}

TEST(Collectives, BadArgumentsAreNamed) {
  return_errors();
  MPI_Comm world = MPI_COMM_WORLD;
  Ints data(size());
  const Ints negative(size(), -1);
  int value = 0;
  EXPECT_TRUE(is_error(MPI_Bcast(&value, 1, MPI_INT, size(), world), MPI_ERR_ROOT, "root"));
  EXPECT_TRUE(is_error(MPI_Allreduce(&value, &value, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER, "MPI_IN_PLACE"));
  EXPECT_TRUE(is_error(MPI_Allreduce(&value, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER, "recvbuf"));
  EXPECT_TRUE(is_error(MPI_Allgatherv(&value, 1, MPI_INT, data.data(), negative.data(), data.data(), MPI_INT, world),
                       MPI_ERR_COUNT, "recvcounts[0] is -1"));
  EXPECT_TRUE(
      is_error(MPI_Allgather(&value, 4, MPI_BYTE, data.data(), 2, MPI_BYTE, world), MPI_ERR_TRUNCATE, "4 bytes"));
  EXPECT_TRUE(is_error(MPI_Neighbor_allgather(&value, 1, MPI_INT, data.data(), 1, MPI_INT, world), MPI_ERR_TOPOLOGY));
}

TEST(Collectives, AVaryingBlockMayBeShortButNotLong) {
  if (size() == 1) GTEST_SKIP();
  return_errors();
  const Ints ones(size(), 1);
  const Ints twos(size(), 2);
  const Ints starts = listed(size(), [](int i) { return 2 * i; });
  const Ints out(2 * size(), 7);
  Ints in(out.size(), -1);
  const auto exchange = [&](const Ints& sent, const Ints& expected) {
    return MPI_Alltoallv(out.data(), sent.data(), starts.data(), MPI_INT, in.data(), expected.data(), starts.data(),
                         MPI_INT, MPI_COMM_WORLD);
  };
  const Ints long_for_others = listed(size(), [](int i) { return i == rank() ? 1 : 2; });
  EXPECT_TRUE(is_error(exchange(long_for_others, ones), MPI_ERR_TRUNCATE, "sent 8 bytes"));
  EXPECT_EQ(exchange(ones, twos), MPI_SUCCESS);
  EXPECT_EQ(in, listed(2 * size(), [](int i) { return i % 2 == 0 ? 7 : -1; }));
}

// It needs 6 GiB for each rank, so only `make stress` runs it.
TEST(Collectives, DISABLED_ThreeGibibytesWithArgumentsThatFitAnInt) {
  constexpr int kCount = 3 << 27;
  std::vector<long> data(kCount, rank() + 1);
  const auto all_are = [&](long value) {
    return data[0] == value && std::memcmp(data.data(), &data[1], 8 * (kCount - 1L)) == 0;
  };
  MPI_Allreduce(MPI_IN_PLACE, data.data(), kCount, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  EXPECT_TRUE(all_are(size() * (size() + 1) / 2));
  if (rank() == 0) std::memset(data.data(), 0, 8L * kCount);
  MPI_Bcast(data.data(), kCount, MPI_LONG, 0, MPI_COMM_WORLD);
  EXPECT_TRUE(all_are(0));

  const int each = kCount / size();
  const auto expect_blocks = [&](auto wanted) {
    for (int block = 0; block < size(); ++block) {
      for (const long at : {0, each / 2, each - 1}) EXPECT_EQ(data[1L * each * block + at], wanted(block));
    }
  };
  std::fill_n(&data[1L * each * rank()], each, rank() + 1);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_LONG, data.data(), each, MPI_LONG, MPI_COMM_WORLD);
  expect_blocks([](int block) { return block + 1; });
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_LONG, data.data(), each, MPI_LONG, MPI_COMM_WORLD);
  expect_blocks([](int /*block*/) { return rank() + 1; });
  MPI_Gather(rank() == 0 ? MPI_IN_PLACE : data.data(), each, MPI_LONG, data.data(), each, MPI_LONG, 0, MPI_COMM_WORLD);
  expect_blocks([](int block) { return (rank() == 0 ? block : rank()) + 1; });
}

TEST(Collectives, RanksThatDisagreeAreToldOfBothCalls) {
  if (size() == 1) GTEST_SKIP();
  return_errors();
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  int value = 0;
  int code = MPI_SUCCESS;
  if (rank() == 1) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibarrier(comm, &request);
    code = MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else {
    code = MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
  }
  EXPECT_TRUE(is_error(code, MPI_ERR_NOT_SAME, "rank 1 called MPI_Ibarrier"));
  EXPECT_TRUE(is_error(code, MPI_ERR_NOT_SAME, "called MPI_Allreduce"));
  MPI_Comm_free(&comm);
}

TEST(Collectives, ACommunicatorStillWorksAfterAllAreToldOfShortLengthsThatDiffer) {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_set_errhandler(node, MPI_ERRORS_RETURN);
  std::array<int, 10> values{};
  for (int late = 0; late < size(node) && size(node) > 1; ++late) {
    if (rank(node) == late) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    const int count = rank(node) == 0 ? 1 : 10;
    EXPECT_NE(MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_INT, MPI_SUM, node), MPI_SUCCESS);
  }
  int members = 1;
  EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, &members, 1, MPI_INT, MPI_SUM, node), MPI_SUCCESS);
  EXPECT_EQ(members, size(node));
  MPI_Comm_free(&node);
}

}  // namespace
}  // namespace baton::test

#include <array>
#include <baton/algorithm.hpp>
#include <baton/baton.hpp>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "cpp/throws.hpp"

namespace baton::test {
namespace {

class Cpp : public testing::Test {
 protected:
  Session session;
  Communicator world = session.world();
  const int me = world.rank();
  const int ranks = world.size();
  const int next = (me + 1) % ranks;
  const int previous = (me + ranks - 1) % ranks;
};

std::vector<int> counting(std::size_t count, int first) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

TEST_F(Cpp, ExchangesRangesAndItemsOfEverySize) {
  for (const std::size_t count : {0, 1, 1000, 300000}) {
    std::vector<int> in(count + 2, -1);
    const Status status = world.exchange(counting(count, me), next, std::span(in).subspan(1), previous, 9);
    EXPECT_EQ(std::tuple(status.source, status.tag, status.count<int>()), std::tuple(previous, 9, count));
    EXPECT_EQ(std::vector(in.begin() + 1, in.end() - 1), counting(count, previous));
    EXPECT_EQ(in.back(), -1);
  }
  struct Particle {
    double position[3];
    char kind;
  } particle{};
  EXPECT_EQ(world.exchange(Particle{{1, 2, 3. + me}, 'e'}, next, particle, kAnySource).source, previous);
  EXPECT_EQ(particle.position[2], 3 + previous);
  EXPECT_EQ(world.exchange(1, kNobody, particle, kNobody).source, kNobody);
}

TEST_F(Cpp, ResizesToTheMessage) {
  for (const std::size_t count : {0, 5, 200000}) {
    const std::string out(count + me, 'x');
    std::string in = "old";
    const Request sending = world.start_send(out, next);
    EXPECT_EQ(world.receive_resizing(in, kAnySource).source, previous);
    EXPECT_EQ(in, std::string(count + previous, 'x'));
  }
  const std::string odd(200001, 'x');
  const Request sending = world.start_send(odd, next);
  std::vector<int> in;
  EXPECT_TRUE(throws(MPI_ERR_TYPE, "200001 bytes", [&] { world.receive_resizing(in, previous); }));
}

TEST_F(Cpp, RequestsFinishInAnyWay) {
  std::array<int, 4> in{};
  std::vector<Request> requests;
  requests.reserve(4);
  for (int tag = 0; tag < 4; ++tag) requests.push_back(world.start_receive(in[tag], previous, tag));
  EXPECT_FALSE(requests[0].test());
  world.barrier();
  world.send(12, next, 2);
  const auto first = wait_any(requests);
  EXPECT_EQ(std::tuple(first->first, first->second.tag, in[2]), std::tuple(2, 2, 12));
  requests[3].cancel();
  EXPECT_TRUE(requests[3].wait().cancelled);
  world.start_barrier().wait();
  world.send(10, next, 0);
  world.send(11, next, 1);
  requests[0] = {};
  EXPECT_EQ(in[0], 10);
  wait_all(requests);
  EXPECT_EQ(in[1], 11);
  EXPECT_FALSE(wait_any(requests));
}

TEST_F(Cpp, UnwindingCancelsAReceiveThatNothingWillMatch) {
  int in = 0;
  EXPECT_TRUE(throws(MPI_ERR_RANK, "destination is 99", [&] {
    const Request receiving = world.start_receive(in, previous);
    world.send(1, 99);
  }));
}

TEST_F(Cpp, MistakesAreExceptions) {
  EXPECT_TRUE(throws(MPI_ERR_TAG, "baton::send on rank " + std::to_string(me), [&] { world.send(1, next, -7); }));
  EXPECT_TRUE(throws(MPI_ERR_ROOT, "root is -4", [&] { world.reduce(1, std::span<int>(), MPI_ROOT); }));
  char small = 0;
  int fits = 0;
  std::array requests = {world.start_receive(small, previous), world.start_receive(fits, previous)};
  world.send(1.0, next);
  world.send(2, next);
  EXPECT_TRUE(throws(MPI_ERR_TRUNCATE, "longer than the 1 bytes", [&] { wait_all(requests); }));
  EXPECT_EQ(std::tuple(fits, requests[0].pending(), requests[1].pending()), std::tuple(2, false, false));

  std::vector<int> all(2 * ranks + 1);
  EXPECT_TRUE(throws(MPI_ERR_COUNT, "items", [&] { world.allgather(me, all); }));
  EXPECT_TRUE(
      throws(MPI_ERR_BUFFER, "overlap", [&] { world.scan(std::span(all).first(2), std::span(all).subspan(1, 2)); }));
  const std::vector<std::size_t> counts(ranks, 2);
  EXPECT_TRUE(throws(MPI_ERR_COUNT, "counts add up to", [&] { (void)world.redistribute(all, counts); }));
  const Communicator moved = std::move(world);
  EXPECT_TRUE(throws(MPI_ERR_COMM, "moved from", [&] { world.barrier(); }));  // NOLINT(bugprone-use-after-move)
}

TEST_F(Cpp, CollectivesMoveData) {
  const int root = ranks - 1;
  std::vector<int> all = counting(ranks, 7 * me);
  world.broadcast(all, root);
  EXPECT_EQ(all, counting(ranks, 7 * root));
  int mine = -1;
  world.scatter(me == root ? all : std::vector<int>(), mine, root);
  EXPECT_EQ(mine, 7 * root + me);
  all.resize(me == root ? ranks : 0);
  world.gather(me, all, root);
  EXPECT_EQ(all, counting(all.size(), 0));

  all.assign(ranks, me + 3);
  world.start_allgather(all[me], all).wait();
  EXPECT_EQ(all, counting(ranks, 3));
  all.assign(ranks, me);
  world.alltoall(all, all);
  EXPECT_EQ(all, counting(ranks, 0));
}

TEST_F(Cpp, CountsAreFoundOut) {
  const int before = me * (me - 1) / 2;
  EXPECT_EQ(world.concatenate(counting(me, before)), counting(ranks * (ranks - 1) / 2, 0));
  std::vector<std::size_t> counts(ranks);
  std::vector<int> out;
  for (int rank = 0; rank < ranks; ++rank) {
    counts[rank] = rank;
    for (const int number : counting(rank, me * rank)) out.push_back(number);
  }
  EXPECT_EQ(world.redistribute(out, counts), counting(static_cast<std::size_t>(me) * ranks, 0));
}

TEST_F(Cpp, ReducesWithKernels) {
  EXPECT_EQ(world.combine(me + 0.5), ranks * ranks / 2.0);
  EXPECT_EQ(world.combine(static_cast<short>(-me), Min{}), 1 - ranks);
  EXPECT_EQ(world.combine(me == 0 ? ~0U : 1U, Max{}), ~0U);
  EXPECT_EQ(world.combine(std::byte{1} << me, std::bit_or{}), std::byte((1 << ranks) - 1));
  EXPECT_EQ(world.combine(me == 0, std::logical_and{}), ranks == 1);
  EXPECT_EQ(world.combine(std::complex(1.0, 2.0)), std::complex(1.0, 2.0) * static_cast<double>(ranks));
  std::vector<int> numbers = counting(50000, me);
  world.start_allreduce(numbers, numbers, Max{}).wait();
  EXPECT_EQ(numbers, counting(50000, ranks - 1));
  int sum = -1;
  world.exclusive_scan(1, sum);
  EXPECT_EQ(sum, me == 0 ? -1 : me);
  world.reduce(2, sum, 0);
  EXPECT_EQ(sum, me == 0 ? 2 * ranks : me);
}

TEST_F(Cpp, ReducesWithALambdaInRankOrder) {
  struct Digits {
    long value;
    long scale;
  };
  const auto append = [](Digits left, Digits right) {
    return Digits{left.value * right.scale + right.value, left.scale * right.scale};
  };
  std::vector<Digits> digits(20000, {me + 1, 10});
  world.scan(digits, digits, append);
  EXPECT_EQ(digits.back().value, std::stol(std::string("123456789").substr(0, me + 1)));
  EXPECT_EQ(world.combine(Digits{me + 1, 10}, append).value, std::stol(std::string("123456789").substr(0, ranks)));
}

TEST_F(Cpp, SplitsAndDuplicates) {
  const std::optional<Communicator> even = world.split(me % 2 == 0 ? 0 : -1, -me);
  ASSERT_EQ(even.has_value(), me % 2 == 0);
  if (even) {
    EXPECT_EQ(std::pair(even->rank(), even->size()), std::pair((ranks - 1) / 2 - me / 2, (ranks + 1) / 2));
  }
  const Communicator other = world.duplicate();
  int here = 0;
  int there = 0;
  std::thread thread([&] { there = other.combine(2); });
  here = world.combine(1);
  thread.join();
  EXPECT_EQ(std::pair(here, there), std::pair(ranks, 2 * ranks));
}

TEST_F(Cpp, WorksBesideTheCApi) {
  const Communicator comm(MPI_COMM_WORLD);
  EXPECT_EQ(comm.rank(), rank());
  long in = 0;
  MPI_Request handle = MPI_REQUEST_NULL;
  MPI_Irecv(&in, 1, datatype_of<long>(), previous, 0, comm.native(), &handle);
  Request receiving(handle);
  const long out = 40 + me;
  handle = comm.start_send(out, next).release();
  MPI_Wait(&handle, MPI_STATUS_IGNORE);
  EXPECT_EQ(receiving.wait().count<long>(), 1);
  EXPECT_EQ(in, 40 + previous);
}

// Folds from the last rank down, so it rounds unlike any algorithm of the library's.
Algorithm backward_sum(int ranks, std::size_t least_bytes) {
  Algorithm sum({.name = "backward", .collective = Collective::kAllreduce, .ranks = ranks, .least_bytes = least_bytes});
  const Chunks input = Chunks::input(0);
  const Chunks output = Chunks::output(0);
  for (int rank = 1; rank < ranks; ++rank) {
    sum.rank(rank).send(input, 0).wait().receive(output, 0);
    sum.rank(0).receive(Chunks::scratch(rank), rank);
  }
  sum.rank(0).wait();
  for (int rank = ranks - 2; rank > 0; --rank) {
    sum.rank(0).reduce(Chunks::scratch(rank), Chunks::scratch(rank + 1), Chunks::scratch(rank));
  }
  sum.rank(0).reduce(input, Chunks::scratch(1), output);
  for (int rank = 1; rank < ranks; ++rank) sum.rank(0).send(output, rank);
  return sum;
}

TEST_F(Cpp, ARegisteredAlgorithmServesEveryFormAndBothApis) {
  if (ranks < 3) GTEST_SKIP();
  const Algorithm algorithm = backward_sum(ranks, 16);
  EXPECT_TRUE(algorithm.keeps_order());
  algorithm.register_with(world);
  // Only from the back do the two large terms cancel before they meet the 1.
  const std::vector<double> mine(2, me == 0 ? 1 : me == 1 ? 1e30 : me == 2 ? -1e30 : 0);
  const std::vector<double> ones(2, 1);
  std::vector<double> sum(2);
  world.allreduce(mine, sum);
  EXPECT_EQ(std::exchange(sum, mine), ones);
  world.start_allreduce(sum, sum).wait();
  EXPECT_EQ(std::exchange(sum, mine), ones);
  MPI_Request request;
  MPI_Allreduce_init(mine.data(), sum.data(), 2, MPI_DOUBLE, MPI_SUM, world.native(), MPI_INFO_NULL, &request);
  MPI_Start(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Request_free(&request);
  EXPECT_EQ(sum, ones);
  EXPECT_EQ(world.combine(mine[0]), 0) << "it is too short";
}

TEST_F(Cpp, AllRanksHearOfABadRegistration) {
  if (ranks < 2) GTEST_SKIP();
  EXPECT_TRUE(throws(MPI_ERR_NOT_SAME, "differ in the algorithm that they register",
                     [&] { backward_sum(ranks, me == 1 ? 8 : 16).register_with(world); }));
  EXPECT_TRUE(
      throws(MPI_ERR_ARG, "but the communicator has", [&] { backward_sum(ranks + 1, 0).register_with(world); }));
  Algorithm flawed = backward_sum(ranks, 0);
  if (me == 0) flawed.rank(1).wait().send(Chunks::input(0), 0);
  EXPECT_TRUE(throws(me == 0 ? MPI_ERR_ARG : MPI_ERR_NOT_SAME, me == 0 ? "step 5 of rank 1" : "and rank 0 differ",
                     [&] { flawed.register_with(world); }));
  EXPECT_TRUE(throws(MPI_ERR_IO, "cannot read", [] { Algorithm::load("/no/such/file"); }));
  EXPECT_EQ(world.combine(1), ranks);
}

}  // namespace
}  // namespace baton::test

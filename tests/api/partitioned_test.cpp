#include <numeric>
#include <thread>
#include <vector>

#include "api/harness.hpp"

namespace baton::test {
namespace {

int next() { return (rank() + 1) % size(); }
int previous() { return (rank() + size() - 1) % size(); }

std::vector<int> counting(int length, int first) {
  std::vector<int> values(length);
  std::iota(values.begin(), values.end(), first);
  return values;
}

MPI_Request send_of(const std::vector<int>& data, int partitions, int to) {
  MPI_Request request = MPI_REQUEST_NULL;
  const auto count = static_cast<int>(data.size()) / partitions;
  MPI_Psend_init(data.data(), partitions, count, MPI_INT, to, 7, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
  return request;
}

MPI_Request receive_of(std::vector<int>& data, int partitions, int from) {
  MPI_Request request = MPI_REQUEST_NULL;
  const auto count = static_cast<int>(data.size()) / partitions;
  MPI_Precv_init(data.data(), partitions, count, MPI_INT, from, 7, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
  return request;
}

void free_all(std::vector<MPI_Request>& requests) {
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

TEST(Partitioned, OneSendToEachOfTwoNeighboursWithTheSameTag) {
  for (const int length : {12, 12 << 15}) {
    const std::vector<int> up = counting(length, rank());
    const std::vector<int> down = counting(length, -rank() - 1);
    std::vector<int> from_below(length);
    std::vector<int> from_above(length);
    std::vector requests = {send_of(up, 4, next()), send_of(down, 3, previous()), receive_of(from_below, 6, previous()),
                            receive_of(from_above, 1, next())};
    for (int round = 0; round < 3; ++round) {
      from_below.assign(length, 0);
      MPI_Startall(4, requests.data());
      MPI_Pready_range(0, 2, requests[1]);  // matching follows the order of initialisation, not this one
      const int order[] = {3, 0, 2, 1};
      MPI_Pready_list(4, order, requests[0]);
      MPI_Status statuses[4];
      MPI_Waitall(4, requests.data(), statuses);
      int count = 0;
      MPI_Get_count(&statuses[2], MPI_INT, &count);
      EXPECT_EQ(std::tuple(statuses[2].MPI_SOURCE, statuses[2].MPI_TAG, count), std::tuple(previous(), 7, length));
      EXPECT_TRUE(from_below == counting(length, previous()));
      EXPECT_TRUE(from_above == counting(length, -next() - 1));
    }
    free_all(requests);
  }
}

TEST(Partitioned, APartitionArrivesBeforeTheOthersAreReadyAndNoReceiveTakesIt) {
  const std::vector<int> sent = counting(8, 1);
  std::vector<int> received(8);
  std::vector requests = {send_of(sent, 4, next()), receive_of(received, 2, previous())};
  MPI_Startall(2, requests.data());
  MPI_Pready_range(1, 3, requests[0]);
  int flag = 0;
  while (flag == 0) MPI_Parrived(requests[1], 1, &flag);
  EXPECT_EQ(received[7], 8);
  MPI_Parrived(requests[1], 0, &flag);
  EXPECT_EQ(flag, 0);
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
  EXPECT_EQ(flag, 0);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Pready(0, requests[0]);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_EQ(received, sent);
  free_all(requests);
}

TEST(Partitioned, TheSendersPartitionsMaySplitTheReceiversItems) {
  MPI_Datatype spaced = MPI_DATATYPE_NULL;
  MPI_Type_vector(3, 1, 2, MPI_INT, &spaced);
  MPI_Type_commit(&spaced);
  for (const int partitions : {2, 3}) {
    const std::vector<int> sent = counting(6, 1);
    std::vector<int> received(10);
    std::vector requests = {send_of(sent, partitions, next()), MPI_REQUEST_NULL};
    MPI_Precv_init(received.data(), 2, 1, spaced, previous(), 7, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests.data());
    MPI_Pready_range(0, partitions - 1, requests[0]);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT_EQ(received, (std::vector{1, 0, 2, 0, 3, 4, 0, 5, 0, 6}));
    free_all(requests);
  }
  MPI_Type_free(&spaced);
}

TEST(Partitioned, ThreadsMarkPartitionsWhileAnotherWaits) {
  const std::vector<int> sent = counting(4 << 15, 0);
  std::vector<int> received(sent.size());
  std::vector requests = {send_of(sent, 4, next()), receive_of(received, 4, previous())};
  MPI_Startall(2, requests.data());
  std::vector<std::jthread> workers(4);
  for (int part = 0; part < 4; ++part) workers[part] = std::jthread(MPI_Pready, part, requests[0]);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_TRUE(received == sent);
  free_all(requests);
}

TEST(Partitioned, MistakesAreNamed) {
  return_errors();
  const std::vector<int> sent = counting(4, 1);
  std::vector<int> received(2);
  std::vector requests = {send_of(sent, 2, next()), receive_of(received, 2, previous())};
  EXPECT_TRUE(is_error(MPI_Pready(0, requests[0]), MPI_ERR_REQUEST, "has not been started"));
  MPI_Startall(2, requests.data());
  EXPECT_TRUE(is_error(MPI_Pready(0, requests[1]), MPI_ERR_REQUEST, "not a partitioned send"));
  EXPECT_TRUE(is_error(MPI_Pready(2, requests[0]), MPI_ERR_ARG, "no partition 2"));
  MPI_Pready_range(0, 1, requests[0]);
  EXPECT_TRUE(is_error(MPI_Pready(1, requests[0]), MPI_ERR_ARG, "ready already"));
  EXPECT_TRUE(is_error(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE));
  EXPECT_EQ(MPI_Wait(requests.data(), MPI_STATUS_IGNORE), MPI_SUCCESS);
  free_all(requests);
}

}  // namespace
}  // namespace baton::test

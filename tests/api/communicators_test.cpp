// Groups and communicators.
#include <algorithm>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "api/harness.hpp"

namespace baton::test {
namespace {

using Ranks = std::vector<int>;

Ranks world_ranks_where(auto wanted) {
  Ranks ranks;
  for (int each = 0; each < size(); ++each) {
    if (wanted(each)) ranks.push_back(each);
  }
  return ranks;
}

Ranks everyone() {
  return world_ranks_where([](int) { return true; });
}

Ranks with_parity(int parity) {
  return world_ranks_where([=](int each) { return each % 2 == parity; });
}

Ranks reversed(Ranks ranks) {
  std::ranges::reverse(ranks);
  return ranks;
}

Ranks joined(Ranks first, const Ranks& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Owns a group.
struct Group {
  Group() = default;
  explicit Group(const Ranks& world_ranks) {
    Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world.handle);
    MPI_Group_incl(world.handle, static_cast<int>(world_ranks.size()), world_ranks.data(), &handle);
  }
  Group(const Group&) = delete;
  ~Group() {
    if (handle != MPI_GROUP_NULL) MPI_Group_free(&handle);
  }

  [[nodiscard]] Ranks world_ranks() const {
    int count = 0;
    MPI_Group_size(handle, &count);
    Ranks own(count);
    std::iota(own.begin(), own.end(), 0);
    Ranks result(count);
    MPI_Group_translate_ranks(handle, count, own.data(), Group(everyone()).handle, result.data());
    return result;
  }

  MPI_Group handle = MPI_GROUP_NULL;
};

// Checks who is in the communicator and that messages find them, then frees it.
void expect_members(MPI_Comm comm, const Ranks& local, const Ranks& remote = {}) {
  ASSERT_NE(comm, MPI_COMM_NULL);
  Group group;
  MPI_Comm_group(comm, &group.handle);
  EXPECT_EQ(group.world_ranks(), local);
  EXPECT_EQ(local.at(rank(comm)), rank());
  int inter = 0;
  MPI_Comm_test_inter(comm, &inter);
  EXPECT_EQ(inter != 0, !remote.empty());

  const Ranks& peers = remote.empty() ? local : remote;
  const int mine = rank();
  for (int peer = 0; peer < std::ssize(peers); ++peer) MPI_Send(&mine, 1, MPI_INT, peer, 0, comm);
  for (std::size_t i = 0; i < peers.size(); ++i) {
    int theirs = -1;
    MPI_Status status;
    MPI_Recv(&theirs, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &status);
    EXPECT_EQ(peers.at(status.MPI_SOURCE), theirs);
  }
  MPI_Comm_free(&comm);
}

// Between the even and the odd ranks.
MPI_Comm make_intercomm() {
  MPI_Comm half;
  MPI_Comm inter;
  MPI_Comm_split(MPI_COMM_WORLD, rank() % 2, 0, &half);
  MPI_Intercomm_create(half, 0, rank(half) == 0 ? MPI_COMM_WORLD : MPI_COMM_NULL, 1 - rank() % 2, 7, &inter);
  MPI_Comm_free(&half);
  return inter;
}

TEST(Groups, CombineInOrder) {
  const Group odd(reversed(with_parity(1)));
  const Group all(everyone());
  Group result[4];
  MPI_Group_union(odd.handle, all.handle, &result[0].handle);
  MPI_Group_intersection(all.handle, odd.handle, &result[1].handle);
  MPI_Group_difference(all.handle, odd.handle, &result[2].handle);
  MPI_Group_difference(odd.handle, all.handle, &result[3].handle);
  EXPECT_EQ(result[0].world_ranks(), joined(reversed(with_parity(1)), with_parity(0)));
  EXPECT_EQ(result[1].world_ranks(), with_parity(1));
  EXPECT_EQ(result[2].world_ranks(), with_parity(0));
  EXPECT_EQ(result[3].handle, MPI_GROUP_EMPTY);

  int value = 0;
  MPI_Group_compare(result[0].handle, all.handle, &value);
  EXPECT_EQ(value, size() == 1 ? MPI_IDENT : MPI_SIMILAR);
  MPI_Group_rank(result[2].handle, &value);
  EXPECT_EQ(value, rank() % 2 == 0 ? rank() / 2 : MPI_UNDEFINED);
}

TEST(Groups, SelectByRanges) {
  return_errors();
  const Group all(everyone());
  int down[][3] = {{size() - 1, 0, -1}};
  int even[][3] = {{0, size() - 1, 2}};
  Group result[3];
  MPI_Group_range_incl(all.handle, 1, down, &result[0].handle);
  MPI_Group_range_excl(all.handle, 1, even, &result[1].handle);
  EXPECT_EQ(result[0].world_ranks(), reversed(everyone()));
  EXPECT_EQ(result[1].world_ranks(), with_parity(1));

  int still[][3] = {{0, 0, 0}};
  const int twice[] = {0, 0};
  const int beyond = size();
  EXPECT_TRUE(is_error(MPI_Group_range_incl(all.handle, 1, still, &result[2].handle), MPI_ERR_ARG, "steps of 0"));
  EXPECT_TRUE(is_error(MPI_Group_incl(all.handle, 2, twice, &result[2].handle), MPI_ERR_RANK, "ranks[1]"));
  EXPECT_TRUE(is_error(MPI_Group_excl(all.handle, 1, &beyond, &result[2].handle), MPI_ERR_RANK, "ranks[0]"));
}

TEST(Communicators, DuplicatesKeepTrafficApart) {
  MPI_Comm comms[3] = {MPI_COMM_WORLD};
  MPI_Request request;
  MPI_Comm_idup(MPI_COMM_WORLD, &comms[1], &request);
  MPI_Comm_dup(MPI_COMM_WORLD, &comms[2]);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  for (int i = 0; i < 3; ++i) MPI_Send(&i, 1, MPI_INT, (rank() + 1) % size(), 0, comms[i]);
  for (int i = 2; i >= 0; --i) {
    int value = -1;
    MPI_Recv(&value, 1, MPI_INT, (rank() + size() - 1) % size(), MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE);
    EXPECT_EQ(value, i);
  }
  int result = 0;
  MPI_Comm_compare(comms[0], comms[1], &result);
  EXPECT_EQ(result, MPI_CONGRUENT);
  expect_members(comms[1], everyone());
  expect_members(comms[2], everyone());
}

TEST(Communicators, SplitOrdersByKeyThenRank) {
  MPI_Comm comm;
  MPI_Comm_split(MPI_COMM_WORLD, rank() % 2, -rank(), &comm);
  expect_members(comm, reversed(with_parity(rank() % 2)));
  MPI_Comm_split(MPI_COMM_WORLD, 5, 1 - rank() % 2, &comm);
  expect_members(comm, joined(with_parity(1), with_parity(0)));
  MPI_Comm_split(MPI_COMM_WORLD, MPI_UNDEFINED, 0, &comm);
  EXPECT_EQ(comm, MPI_COMM_NULL);
}

TEST(Communicators, SplitTypeFollowsProcessorNames) {
  char name[MPI_MAX_PROCESSOR_NAME] = "";
  int length = 0;
  MPI_Get_processor_name(name, &length);
  std::vector<char> names(size() * sizeof name);
  MPI_Allgather(name, sizeof name, MPI_CHAR, names.data(), sizeof name, MPI_CHAR, MPI_COMM_WORLD);
  const Ranks neighbours = world_ranks_where([&](int each) { return std::string(name) == &names[each * sizeof name]; });

  MPI_Comm comm;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
  expect_members(comm, neighbours);
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "mpi_hw_resource_type", "hwloc://Machine");
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &comm);
  expect_members(comm, neighbours);
  MPI_Info_free(&info);

  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &comm);
  if (comm == MPI_COMM_NULL) return;
  EXPECT_LT(size(comm), size());
  MPI_Comm_free(&comm);
}

TEST(Communicators, AreMadeFromGroups) {
  const Ranks mine = reversed(with_parity(rank() % 2));
  MPI_Comm comm;
  MPI_Comm_create(MPI_COMM_WORLD, Group(mine).handle, &comm);
  expect_members(comm, mine);
  if (rank() % 2 == 0) {
    MPI_Comm_create_group(MPI_COMM_WORLD, Group(mine).handle, 3, &comm);
    expect_members(comm, mine);
  }
  MPI_Comm_create(MPI_COMM_WORLD, MPI_GROUP_EMPTY, &comm);
  EXPECT_EQ(comm, MPI_COMM_NULL);
  if (size() == 1) return;
  return_errors();
  EXPECT_TRUE(is_error(MPI_Comm_create(MPI_COMM_SELF, Group(everyone()).handle, &comm), MPI_ERR_GROUP, "not a member"));
}

TEST(Communicators, NeedNoParent) {
  const Ranks mine = with_parity(rank() % 2);
  const Ranks others = with_parity(1 - rank() % 2);
  MPI_Comm comm;
  MPI_Comm_create_from_group(Group(mine).handle, "halves", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
  EXPECT_TRUE(is_error(MPI_Comm_size(comm, nullptr), MPI_ERR_ARG));
  expect_members(comm, mine);
  if (size() == 1) return;
  MPI_Intercomm_create_from_groups(Group(mine).handle, 0, Group(others).handle, 0, "both", MPI_INFO_NULL,
                                   MPI_ERRORS_ARE_FATAL, &comm);
  expect_members(comm, mine, others);
}

TEST(Communicators, IntercommunicatorsDuplicateSplitAndMerge) {
  if (size() == 1) GTEST_SKIP();
  const Ranks local = with_parity(rank() % 2);
  const Ranks remote = with_parity(1 - rank() % 2);
  const MPI_Comm inter = make_intercomm();
  MPI_Comm comm;
  MPI_Comm_dup(inter, &comm);
  expect_members(comm, local, remote);
  MPI_Request request;
  MPI_Comm_idup(inter, &comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  expect_members(comm, local, remote);
  MPI_Comm_create(inter, Group(reversed(local)).handle, &comm);
  expect_members(comm, reversed(local), reversed(remote));

  MPI_Comm_split(inter, rank() / 2, 0, &comm);
  if ((rank() ^ 1) < size()) {
    expect_members(comm, {rank()}, {rank() ^ 1});
  } else {
    EXPECT_EQ(comm, MPI_COMM_NULL);
  }
  MPI_Intercomm_merge(inter, rank() % 2 == 0, &comm);
  expect_members(comm, joined(with_parity(1), with_parity(0)));
  MPI_Intercomm_merge(inter, 1, &comm);
  expect_members(comm, joined(with_parity(0), with_parity(1)));
  expect_members(inter, local, remote);
}

TEST(Communicators, OverlappingGroupsDoNotConnect) {
  return_errors();
  MPI_Comm comm;
  EXPECT_TRUE(is_error(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, 0, 0, &comm), MPI_ERR_ARG, "overlap"));
  EXPECT_TRUE(is_error(MPI_Intercomm_merge(MPI_COMM_WORLD, 0, &comm), MPI_ERR_COMM, "not an intercommunicator"));
}

TEST(Communicators, HaveNamesAndHints) {
  char text[MPI_MAX_OBJECT_NAME];
  int length = 0;
  MPI_Comm_get_name(MPI_COMM_WORLD, text, &length);
  EXPECT_STREQ(text, "MPI_COMM_WORLD");
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "mpi_assert_no_any_tag", "True");
  MPI_Comm comm;
  MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
  MPI_Info_free(&info);
  MPI_Comm_set_name(comm, " rows  ");
  MPI_Comm_get_name(comm, text, &length);
  EXPECT_STREQ(text, " rows");
  MPI_Comm_get_info(comm, &info);
  MPI_Info_get(info, "mpi_assert_no_any_tag", 10, text, &length);
  EXPECT_STREQ(text, "true");
  MPI_Info_free(&info);
  MPI_Comm_free(&comm);
}

TEST(Communicators, AHundredThousandLiveAtOnce) {
  std::vector<MPI_Comm> comms(size() == 2 ? 100'000 : 1000);
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  expect_members(comms.front(), everyone());
  expect_members(comms.back(), everyone());
}

TEST(Communicators, RequestsOutliveTheirCommunicator) {
  MPI_Comm comm;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank(), &comm);
  const int left = (rank(comm) + size() - 1) % size();
  const std::vector<int> sent(100'000, rank(comm));
  std::vector<int> received(sent.size());
  MPI_Request requests[2];
  MPI_Irecv(received.data(), 100'000, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[0]);
  MPI_Isend(sent.data(), 100'000, MPI_INT, (rank(comm) + 1) % size(), 0, comm, &requests[1]);
  MPI_Comm_free(&comm);
  MPI_Status statuses[2];
  MPI_Waitall(2, requests, statuses);
  EXPECT_EQ(statuses[0].MPI_SOURCE, left);
  EXPECT_EQ(received.back(), left);
}

TEST(Communicators, ThreadsMakeThemAtOnce) {
  std::vector<std::jthread> threads;
  for (int tag = 0; tag < 3; ++tag) {
    MPI_Comm parent;
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    threads.emplace_back([parent, tag]() mutable {
      for (int i = 0; i < 20; ++i) {
        MPI_Comm comm;
        MPI_Comm_split(parent, rank() % 2, 0, &comm);
        expect_members(comm, with_parity(rank() % 2));
        MPI_Comm_create_group(MPI_COMM_WORLD, Group(everyone()).handle, tag, &comm);
        expect_members(comm, everyone());
      }
      MPI_Comm_free(&parent);
    });
  }
}

}  // namespace
}  // namespace baton::test

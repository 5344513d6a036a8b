// Legal calls that are easy to refuse, and where errors go.
#include <array>
#include <cerrno>
#include <string>
#include <vector>

#include "api/harness.hpp"

namespace baton::test {
namespace {

std::string value_in(MPI_Info info, const char* key) {
  std::array<char, MPI_MAX_INFO_VAL + 1> value{};
  int length = value.size();
  int found = 0;
  MPI_Info_get_string(info, key, &length, value.data(), &found);
  MPI_Info_free(&info);
  return value.data();
}

TEST(Corners, ARankMayStayOutOfAnUnguidedSplit) {
  MPI_Comm part = MPI_COMM_WORLD;
  MPI_Comm_split_type(MPI_COMM_WORLD, rank() == 0 ? MPI_UNDEFINED : MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &part);
  if (part == MPI_COMM_NULL) return;
  EXPECT_NE(rank(), 0);
  EXPECT_LT(size(part), size() - 1);
  MPI_Comm_free(&part);
}

TEST(Corners, BuffersThatAreNotUsedMayBeNull) {
  return_errors();
  EXPECT_EQ(MPI_Exscan(MPI_IN_PLACE, nullptr, 0, MPI_INT, MPI_SUM, MPI_COMM_WORLD), MPI_SUCCESS);
  EXPECT_EQ(MPI_Gather(nullptr, 0, MPI_DATATYPE_NULL, nullptr, 0, MPI_DATATYPE_NULL, 0, MPI_COMM_WORLD), MPI_SUCCESS);

  MPI_Info hints = MPI_INFO_NULL;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "mpi_assert_no_any_tag", "true");
  MPI_Comm lonely = MPI_COMM_NULL;
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 0, nullptr, MPI_UNWEIGHTED, 0, nullptr, MPI_UNWEIGHTED, hints, 0,
                                 &lonely);
  MPI_Info_free(&hints);
  EXPECT_EQ(MPI_Neighbor_allgather(nullptr, 1, MPI_INT, nullptr, 1, MPI_INT, lonely), MPI_SUCCESS);
  EXPECT_EQ(MPI_Neighbor_alltoall(nullptr, 1, MPI_INT, nullptr, 1, MPI_INT, lonely), MPI_SUCCESS);
  MPI_Comm_get_info(lonely, &hints);
  EXPECT_EQ(value_in(hints, "mpi_assert_no_any_tag"), "true");
  MPI_Comm_free(&lonely);
}

TEST(Corners, ARankBesideTheRootPassesNothing) {
  if (size() < 3) GTEST_SKIP();
  const bool root_side = rank() < 2;
  MPI_Comm side = MPI_COMM_NULL;
  MPI_Comm both = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, root_side ? 0 : 1, 0, &side);
  MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, root_side ? 2 : 0, 0, &both);
  const int one = 1;
  int sum = 0;
  if (rank() == 1) {
    MPI_Reduce(nullptr, nullptr, 0, MPI_DATATYPE_NULL, MPI_OP_NULL, MPI_PROC_NULL, both);
  } else {
    MPI_Reduce(&one, &sum, 1, MPI_INT, MPI_SUM, root_side ? MPI_ROOT : 0, both);
  }
  EXPECT_EQ(sum, rank() == 0 ? size() - 2 : 0);
  MPI_Comm_free(&both);
  MPI_Comm_free(&side);
}

TEST(Corners, ErrorsOnGroupsGoToTheSessionOrToTheHandlerGiven) {
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
  MPI_Group world = MPI_GROUP_EMPTY;
  EXPECT_TRUE(is_error(MPI_Group_from_session_pset(session, "mpi://NOWHERE", &world), MPI_ERR_ARG));
  EXPECT_EQ(world, MPI_GROUP_NULL);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
  const int beyond = size();
  MPI_Group part = MPI_GROUP_NULL;
  EXPECT_TRUE(is_error(MPI_Group_incl(world, 1, &beyond, &part), MPI_ERR_RANK));
  MPI_Group_free(&world);

  MPI_Info info = MPI_INFO_NULL;
  MPI_Session_get_info(session, &info);
  EXPECT_NE(value_in(info, "mpi_memory_alloc_kinds").find(",cuda:device,"), std::string::npos);
  MPI_Session_finalize(&session);

  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Comm both = MPI_COMM_NULL;
  EXPECT_TRUE(is_error(
      MPI_Intercomm_create_from_groups(world, beyond, world, 0, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &both),
      MPI_ERR_RANK, "local_leader"));
  MPI_Group_free(&world);
}

TEST(Corners, AHandlerIsGivenTheErrorOfTheRequestThatFailed) {
  static int handled = MPI_SUCCESS;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_SELF, &comm);
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  struct Handler {
    static void note(MPI_Comm* /*comm*/, int* code, ...) {
      handled = *code;
    }  // NOLINT(readability-non-const-parameter)
  };
  MPI_Comm_create_errhandler(Handler::note, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  std::array<int, 3> data{};
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(data.data(), 1, MPI_INT, 0, 0, comm, &request);
  MPI_Send(&data[1], 2, MPI_INT, 0, 0, comm);
  MPI_Status status;
  EXPECT_TRUE(is_error(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS));
  EXPECT_TRUE(is_error(handled, MPI_ERR_TRUNCATE));
  MPI_Comm_free(&comm);
}

TEST(Corners, AnAutomaticBufferHasNoSizeAndRequestsCanBeLookedAtTogether) {
  MPI_Comm_attach_buffer(MPI_COMM_SELF, MPI_BUFFER_AUTOMATIC, -1);
  std::vector<char> data(1'000'000, 'b');
  MPI_Bsend(data.data(), static_cast<int>(data.size()), MPI_CHAR, 0, 0, MPI_COMM_SELF);
  std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  MPI_Comm_iflush_buffer(MPI_COMM_SELF, &requests[1]);
  int done = 1;
  MPI_Request_get_status_all(2, requests.data(), &done, MPI_STATUSES_IGNORE);
  EXPECT_EQ(done, 0);

  MPI_Status status;
  MPI_Recv(data.data(), static_cast<int>(data.size()), MPI_CHAR, 0, 0, MPI_COMM_SELF, &status);
  int index = -1;
  while (done == 0) MPI_Request_get_status_any(2, requests.data(), &index, &done, MPI_STATUS_IGNORE);
  EXPECT_EQ(index, 1);
  std::array<int, 2> indices{};
  MPI_Request_get_status_some(2, requests.data(), &done, indices.data(), MPI_STATUSES_IGNORE);
  EXPECT_EQ(std::pair(done, indices[0]), std::pair(1, 1));
  MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
  void* address = nullptr;
  MPI_Comm_detach_buffer(MPI_COMM_SELF, &address, &done);
  EXPECT_EQ(address, MPI_BUFFER_AUTOMATIC);

  MPI_Datatype empty = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(0, MPI_INT, &empty);
  MPI_Get_count(&status, empty, &done);
  EXPECT_EQ(done, MPI_UNDEFINED);
  MPI_Type_free(&empty);
}

TEST(Corners, TheEnvironmentAndTheHardwareDescribeThemselves) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create_env(0, nullptr, &info);
  EXPECT_EQ(value_in(info, "command"), program_invocation_name);
  MPI_Get_hw_resource_info(&info);
  EXPECT_EQ(value_in(info, "hwloc://Machine"), "true");
}

}  // namespace
}  // namespace baton::test

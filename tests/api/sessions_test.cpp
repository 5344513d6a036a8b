// Sessions beside the world model, and the sessions of tools. test_processes.py has sessions without it.
#include <string>
#include <vector>

#include "api/harness.hpp"

namespace baton::test {
namespace {

class Sessions : public testing::Test {
 protected:
  Sessions() { MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session); }
  ~Sessions() override { MPI_Session_finalize(&session); }

  MPI_Comm comm_of(const char* set) {
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Group_from_session_pset(session, set, &group);
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Group_free(&group);
    return comm;
  }

  MPI_Session session = MPI_SESSION_NULL;
};

TEST_F(Sessions, ListTheWorldAndSelf) {
  int count = 0;
  MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
  ASSERT_EQ(count, 2);
  for (int set = 0; set < count; ++set) {
    int length = 0;
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, set, &length, nullptr);
    std::vector<char> name(length);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, set, &length, name.data());
    MPI_Comm comm = comm_of(name.data());
    EXPECT_EQ(size(comm), set == 0 ? size() : 1) << name.data();
    MPI_Comm_free(&comm);
  }
  MPI_Group group = MPI_GROUP_NULL;
  EXPECT_TRUE(is_error(MPI_Group_from_session_pset(session, "mpi://NONE", &group), MPI_ERR_ARG, "mpi://NONE"));
}

int handled = 0;
void record_error(MPI_Session* /*session*/, int* code, ...) { handled = *code; }

TEST_F(Sessions, HaveErrorHandlers) {
  MPI_Errhandler errhandler = MPI_ERRHANDLER_NULL;
  MPI_Session_create_errhandler(record_error, &errhandler);
  MPI_Session_set_errhandler(session, errhandler);
  MPI_Session_call_errhandler(session, MPI_ERR_INTERN);
  EXPECT_EQ(handled, MPI_ERR_INTERN);

  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "thread_level", "some");
  MPI_Session other = MPI_SESSION_NULL;
  MPI_Session_init(info, errhandler, &other);
  EXPECT_TRUE(is_error(handled, MPI_ERR_INFO_VALUE, "thread_level is 'some'"));
  MPI_Info_free(&info);
  MPI_Errhandler_free(&errhandler);
}

TEST_F(Sessions, LendTheirBufferToTheirCommunicatorsOnly) {
  return_errors();
  MPI_Comm self = comm_of("mpi://SELF");
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(self, &copy);
  MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
  std::vector<int> data(1 << 18, 3);
  EXPECT_TRUE(is_error(MPI_Bsend(data.data(), 1, MPI_INT, 0, 0, MPI_COMM_SELF), MPI_ERR_BUFFER));
  ASSERT_EQ(MPI_Bsend(data.data(), 1 << 18, MPI_INT, 0, 0, copy), MPI_SUCCESS);
  data.back() = 0;
  MPI_Recv(data.data(), 1 << 18, MPI_INT, 0, 0, copy, MPI_STATUS_IGNORE);
  EXPECT_EQ(data.back(), 3);
  MPI_Comm_free(&copy);
  MPI_Comm_free(&self);
}

class ToolVariables : public testing::Test {
 protected:
  ToolVariables() { MPI_T_init_thread(MPI_THREAD_SINGLE, &value); }
  ~ToolVariables() override { MPI_T_finalize(); }

  int value = 0;
};

TEST_F(ToolVariables, ACounterCountsOnlyWhileItsHandleIsStarted) {
  int index = 0;
  ASSERT_EQ(MPI_T_pvar_get_index("sleeps", MPI_T_PVAR_CLASS_COUNTER, &index), MPI_SUCCESS);
  MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;
  MPI_T_pvar_session_create(&session);
  MPI_T_pvar_handle started = MPI_T_PVAR_HANDLE_NULL;
  MPI_T_pvar_handle stopped = MPI_T_PVAR_HANDLE_NULL;
  MPI_T_pvar_handle_alloc(session, index, nullptr, &started, &value);
  MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
  MPI_T_pvar_handle_alloc(session, index, nullptr, &stopped, &value);

  unsigned long long sleeps = 0;
  for (int all_slept = size() == 1 ? 1 : 0; all_slept == 0;) {
    if (rank() == 0) usleep(20000);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_T_pvar_read(session, started, &sleeps);
    all_slept = rank() == 0 || sleeps != 0 ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &all_slept, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
  }
  MPI_T_pvar_read(session, stopped, &sleeps);
  EXPECT_EQ(sleeps, 0);
  const unsigned long long written = 5;
  MPI_T_pvar_write(session, started, &written);
  MPI_T_pvar_stop(session, started);
  MPI_T_pvar_readreset(session, started, &sleeps);
  EXPECT_EQ(sleeps, written);
  MPI_T_pvar_read(session, started, &sleeps);
  EXPECT_EQ(sleeps, 0);

  const MPI_T_pvar_session freed = session;
  MPI_T_pvar_session_free(&session);
  EXPECT_EQ(MPI_T_pvar_read(freed, started, &sleeps), MPI_T_ERR_INVALID_SESSION);
}

TEST_F(ToolVariables, ChoicesAreEnumerations) {
  ASSERT_EQ(MPI_T_cvar_get_index("BATON_HELPER_THREAD", &value), MPI_SUCCESS);
  MPI_T_enum choices = MPI_T_ENUM_NULL;
  MPI_T_cvar_get_info(value, nullptr, nullptr, nullptr, nullptr, &choices, nullptr, nullptr, nullptr, nullptr);
  char name[16];
  int length = sizeof name;
  ASSERT_EQ(MPI_T_enum_get_item(choices, 2, &value, name, &length), MPI_SUCCESS);
  EXPECT_STREQ(name, "off");
  EXPECT_EQ(MPI_T_enum_get_item(choices, 3, &value, name, &length), MPI_T_ERR_INVALID_INDEX);
}

TEST_F(ToolVariables, CategoriesHoldThemAllAndThereAreNoEvents) {
  int index = 0;
  ASSERT_EQ(MPI_T_category_get_index("counters", &index), MPI_SUCCESS);
  int counters = 0;
  MPI_T_category_get_info(index, nullptr, nullptr, nullptr, nullptr, nullptr, &counters, nullptr);
  MPI_T_pvar_get_num(&value);
  EXPECT_EQ(counters, value);
  MPI_T_event_get_num(&value);
  EXPECT_EQ(value, 0);
  EXPECT_EQ(MPI_T_event_get_index("any", &index), MPI_T_ERR_INVALID_NAME);
}

}  // namespace
}  // namespace baton::test

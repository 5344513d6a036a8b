#include "api/harness.hpp"

#include <cstdio>

namespace baton::test {
namespace {

void set_errhandlers(MPI_Errhandler errhandler) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, errhandler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, errhandler);
}

// Prints failures only, each with its rank.
class RankListener final : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& test) override { test_ = &test; }

  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    std::fprintf(stderr, "%s:%d: %s.%s failed on rank %d of %d:\n%s\n", result.file_name(), result.line_number(),
                 test_ != nullptr ? test_->test_suite_name() : "", test_ != nullptr ? test_->name() : "", rank(),
                 size(), result.message());
  }

  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    PMPI_Barrier(MPI_COMM_WORLD);
    set_errhandlers(MPI_ERRORS_ARE_FATAL);
  }

  const testing::TestInfo* test_ = nullptr;
};

}  // namespace

int rank(MPI_Comm comm) {
  int value = -1;
  MPI_Comm_rank(comm, &value);
  return value;
}

int size(MPI_Comm comm) {
  int value = -1;
  MPI_Comm_size(comm, &value);
  return value;
}

void return_errors() { set_errhandlers(MPI_ERRORS_RETURN); }

testing::AssertionResult is_error(int code, int error_class, std::string_view text) {
  int actual_class = 0;
  MPI_Error_class(code, &actual_class);
  char message[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, message, &length);
  if (actual_class == error_class && std::string_view(message).find(text) != std::string_view::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "expected class " << error_class << " and '" << text << "', but got class "
                                     << actual_class << " and '" << message << "'";
}

}  // namespace baton::test

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  testing::InitGoogleTest(&argc, argv);
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new baton::test::RankListener);
  const int result = RUN_ALL_TESTS();
  MPI_Finalize();
  return result;
}

// For GoogleTest programs that run on every rank of a job. main() initialises MPI with MPI_THREAD_MULTIPLE, and puts
// a barrier between tests. Errors are fatal, so a test need not check what each call returns.
#pragma once

#include <gtest/gtest.h>
#include <mpi.h>

#include <string_view>

namespace baton::test {

int rank(MPI_Comm comm = MPI_COMM_WORLD);
int size(MPI_Comm comm = MPI_COMM_WORLD);

// Makes errors on MPI_COMM_WORLD, MPI_COMM_SELF and communicators made from them return, until the test ends.
void return_errors();

// For EXPECT_TRUE: the code has this class, and its MPI_Error_string contains the text.
testing::AssertionResult is_error(int code, int error_class, std::string_view text = {});

}  // namespace baton::test

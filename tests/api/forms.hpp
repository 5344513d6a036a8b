#pragma once

#include <cstdint>

#include "api/harness.hpp"

namespace baton::test {

enum class Form : std::uint8_t { kBlocking, kNonblocking, kPersistent };

inline auto all_forms() { return testing::Values(Form::kBlocking, Form::kNonblocking, Form::kPersistent); }

// For tests that run once for each form of a collective.
class Forms : public testing::TestWithParam<Form> {
 protected:
  static void call(auto blocking, auto nonblocking, auto persistent, auto... arguments) {
    if (GetParam() == Form::kBlocking) return static_cast<void>(blocking(arguments...));
    MPI_Request request = MPI_REQUEST_NULL;
    if (GetParam() == Form::kNonblocking) {
      nonblocking(arguments..., &request);
    } else {
      persistent(arguments..., MPI_INFO_NULL, &request);
      MPI_Start(&request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (GetParam() == Form::kPersistent) MPI_Request_free(&request);
  }
};

}  // namespace baton::test

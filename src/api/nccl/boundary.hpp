// Where exceptions become results.
#pragma once

#include <bit>
#include <string_view>

#include "api/nccl/nccl.h"
#include "os/error.hpp"

namespace baton::nccl {

// The exception that is being handled.
Error current_error();
ncclResult_t result_for(Cause cause);
// Prints it, and keeps it for ncclGetLastError.
ncclResult_t report(std::string_view call, const Error& error);

// `body` returns a result or nothing.
template <class Body>
ncclResult_t guarded(std::string_view call, Body&& body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return ncclSuccess;
    } else {
      return body();
    }
  } catch (const std::exception&) {
    return report(call, current_error());
  }
}

template <class Value>
Value& require(Value* pointer, const char* name) {
  if (pointer == nullptr) fail(Cause::kArgument, "{} is null", name);
  return *pointer;
}

// C allows any number in an enumeration, and C++ does not allow reading one.
template <class Enumeration>
int number_in(const Enumeration& argument) {
  return std::bit_cast<int>(argument);
}

}  // namespace baton::nccl

#include <array>
#include <cstdio>
#include <mutex>
#include <string>

#include "api/nccl/boundary.hpp"

namespace baton::nccl {
namespace {

std::mutex last_mutex;
std::string& last_error() {
  static std::string& text = *new std::string;  // threads may fail while the process exits
  return text;
}

}  // namespace

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Cause::kNoMemory, "out of memory"};
  } catch (const std::exception& error) {
    return {Cause::kSystem, error.what()};
  }
}

ncclResult_t result_for(Cause cause) {
  using enum Cause;
  switch (cause) {
      // clang-format off
    case kArgument: case kBuffer: return ncclInvalidArgument;
    case kTruncated: case kMismatch: case kUnsupported: return ncclInvalidUsage;
    case kPeerFailed: return ncclRemoteError;
    case kDevice: return ncclUnhandledCudaError;
    default: return ncclSystemError;
      // clang-format on
  }
}

// Most programs print only ncclGetErrorString, which cannot name a cause.
ncclResult_t report(std::string_view call, const Error& error) {
  const std::lock_guard guard(last_mutex);
  last_error() = fmt::format("{}: {}", call, error.what());
  std::fputs(fmt::format("baton: {}\n", last_error()).c_str(), stderr);
  return result_for(error.cause());
}

}  // namespace baton::nccl

const char* ncclGetErrorString(ncclResult_t result) {
  static constexpr std::array kTexts = {"no error",
                                        "the GPU or its driver failed",
                                        "the system refused or ran out of something",
                                        "an error within the library",
                                        "invalid argument",
                                        "invalid usage",
                                        "another rank has failed, left or stopped answering",
                                        "still in progress"};
  const auto number = static_cast<std::size_t>(baton::nccl::number_in(result));
  return number < kTexts.size() ? kTexts[number] : "unknown result";
}

// It asks NCCL to read its variables for logging again, and Baton reads none.
void ncclResetDebugInit() {}

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  thread_local std::string text;
  try {
    const std::lock_guard guard(baton::nccl::last_mutex);
    text = baton::nccl::last_error();
    return text.c_str();
  } catch (const std::exception&) {
    return "out of memory";
  }
}

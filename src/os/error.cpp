#include "os/error.hpp"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace baton {

std::string_view describe(Cause cause) {
  switch (cause) {
    case Cause::kNone:
      return "no error";
    case Cause::kArgument:
      return "an argument is not valid";
    case Cause::kBuffer:
      return "the buffer of the send or of the receive is not accessible memory";
    case Cause::kTruncated:
      return "the message is longer than the receive buffer";
    case Cause::kMismatch:
      return "the ranks disagree about a collective call";
    case Cause::kNoMemory:
      return "out of memory";
    case Cause::kPeerFailed:
      return "the peer process has ended";
    case Cause::kDevice:
      return "the GPU or its driver failed";
    case Cause::kUnsupported:
      return "the operation is not supported here";
    case Cause::kSystem:
      break;
  }
  return "the operating system refused the operation";
}

void throw_error(Cause cause, fmt::string_view format, fmt::format_args arguments) {
  throw Error(cause, fmt::vformat(format, arguments));
}

void fail_with_errno(std::string_view action) {
  const int number = errno;
  fail(number == ENOMEM ? Cause::kNoMemory : Cause::kSystem, "{}: {}", action, std::generic_category().message(number));
}

void abort_on_broken(const char* claim, const char* file, int line) {
  fmt::print(stderr, "baton: internal error at {}:{}: expected that {}\n", file, line, claim);
  std::abort();
}

}  // namespace baton

// How the engine fails. Mistakes and faults of the environment are thrown as Error, or complete a request with a
// Cause; broken invariants abort.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace baton {

enum class Cause : std::uint8_t {
  kNone,
  kArgument,     // the caller asked for something that makes no sense
  kBuffer,       // memory that cannot be read or written
  kTruncated,    // a message longer than its receive
  kMismatch,     // ranks disagree about a collective
  kNoMemory,     // host, shared or device memory ran out
  kPeerFailed,   // another process of the job is gone
  kDevice,       // a GPU or its driver failed
  kUnsupported,  // valid, but not possible here
  kSystem,       // any other refusal by the operating system
};

// A phrase for an error that has no message of its own.
std::string_view describe(Cause cause);

class Error : public std::runtime_error {
 public:
  Error(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}
  [[nodiscard]] Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

[[noreturn, gnu::cold]] void throw_error(Cause cause, fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Cause cause, fmt::format_string<Arguments...> format,
                                                 Arguments... arguments) {
  throw_error(cause, format, fmt::make_format_args(arguments...));
}

// Throws "<action>: <text of errno>".
[[noreturn, gnu::cold]] void fail_with_errno(std::string_view action);

[[noreturn, gnu::cold]] void abort_on_broken(const char* claim, const char* file, int line);

inline void invariant(bool holds, const char* claim, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  if (!holds) [[unlikely]] {
    abort_on_broken(claim, file, line);
  }
}

}  // namespace baton

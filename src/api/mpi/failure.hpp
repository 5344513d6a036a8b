// How a call fails. Behaviours throw; the exported function catches and calls report(), which finds the handler.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "api/mpi/abi.hpp"
#include "os/counted.hpp"
#include "os/error.hpp"

namespace baton::mpi {

class Errhandler;

// An object that has an error handler: a communicator, window, file or session.
class ErrorScope : public os::Counted {
 public:
  ErrorScope();
  ~ErrorScope() override;

  // Null until the program sets one, and then errors are fatal.
  [[nodiscard]] os::Ref<Errhandler> errhandler() const;
  void set_errhandler(os::Ref<Errhandler> errhandler);
  void inherit_errhandler(const ErrorScope& parent);

  // What the program's handler is called with.
  [[nodiscard]] virtual HandleBits handle_bits() const = 0;

 private:
  os::Ref<Errhandler> errhandler_;
};

class Failure : public std::runtime_error {
 public:
  // `code` is an error class, or any code that a callback of the program returned. Without a scope, the error goes
  // to the handler of the object that the call names.
  Failure(int code, const std::string& message, ErrorScope* scope = nullptr)
      : std::runtime_error(message), code_(code), scope_(scope) {}

  [[nodiscard]] int code() const { return code_; }
  [[nodiscard]] ErrorScope* scope() const { return scope_.get(); }

  int code_of_request = MPI_SUCCESS;  // with MPI_ERR_IN_STATUS: what the handler is given

 private:
  int code_;
  os::Ref<ErrorScope> scope_;
};

[[noreturn, gnu::cold]] void throw_failure(ErrorScope* scope, int code, fmt::string_view format,
                                           fmt::format_args arguments);

// The message names the argument and its value; report() adds the call and the rank.
template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void reject(int code, fmt::format_string<Arguments...> format,
                                                   Arguments... arguments) {
  throw_failure(nullptr, code, format, fmt::make_format_args(arguments...));
}

// For calls such as MPI_Wait, whose errors belong to an object that is not among their arguments.
template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void reject_on(ErrorScope* scope, int code,
                                                      fmt::format_string<Arguments...> format, Arguments... arguments) {
  throw_failure(scope, code, format, fmt::make_format_args(arguments...));
}

int error_class_of(Cause cause);

// These three are for use inside a catch block, and describe the exception in hand.
[[gnu::cold]] int current_error_class();
// A code whose MPI_Error_string names the call, the rank and the mistake.
[[gnu::cold]] int current_error_code(std::string_view call);
// Calls the error handler, and gives the code that the call should return.
[[gnu::cold]] int report(const char* call, ErrorScope* scope = nullptr);

}  // namespace baton::mpi

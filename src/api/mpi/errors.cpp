#include <cxxabi.h>

#include <cstdio>
#include <new>

#include "api/mpi/arguments.hpp"
#include "api/mpi/errhandler.hpp"
#include "api/mpi/error_codes.hpp"
#include "api/mpi/file.hpp"
#include "api/mpi/fortran.hpp"
#include "api/mpi/runtime.hpp"
#include "api/mpi/win.hpp"
#include "bootstrap/job.hpp"

namespace baton::mpi {
namespace {

std::string call_and_rank(std::string_view call) {
  return world_rank < 0 ? std::string(call) : fmt::format("{} on rank {}", call, world_rank);
}

[[noreturn]] void end_job(int code, std::string_view message) {
  std::fflush(stdout);
  std::fputs(fmt::format("baton: {}\n", message).c_str(), stderr);
  const int error_class = class_of_code(code).value_or(MPI_ERR_UNKNOWN);
  abort_job(can_carry_message(error_class) ? error_class : 1);
}

class FatalErrhandler final : public Errhandler {
 public:
  [[nodiscard]] bool fatal() const override { return true; }
};

template <HandleKind kScope, class Object>
class ProgramErrhandler final : public Errhandler {
 public:
  using Function = void(Object*, int*, ...);
  explicit ProgramErrhandler(Function* function) : function_(function) {}

  [[nodiscard]] bool suits(HandleKind kind) const override { return kind == kScope; }
  void call(HandleBits object, int& code) const override {
    auto typed = from_bits<Object>(object);
    function_(&typed, &code);
  }

 private:
  Function* function_;
};

ErrorScope* default_scope() {
  Comm* self = handles<Comm>.find(MPI_COMM_SELF);
  return self != nullptr && self->errhandler() ? self : handles<Comm>.find(MPI_COMM_WORLD);
}

// An error of no object goes to MPI_COMM_SELF's handler; where the program has set none there, to MPI_COMM_WORLD's,
// as it did before MPI 4.
void call_errhandler(ErrorScope* scope, int& code, std::string_view message) {
  if (scope == nullptr) scope = default_scope();
  const os::Ref<Errhandler> errhandler = scope != nullptr ? scope->errhandler() : os::Ref<Errhandler>();
  if (!errhandler || errhandler->fatal()) end_job(code, message);
  errhandler->call(scope->handle_bits(), code);
}

int error_class_of_file(int number) {
  switch (number) {
    case ENOENT:
      return MPI_ERR_NO_SUCH_FILE;
    case EEXIST:
      return MPI_ERR_FILE_EXISTS;
    case EACCES:
    case EPERM:
      return MPI_ERR_ACCESS;
    case EROFS:
      return MPI_ERR_READ_ONLY;
    case ENOSPC:
      return MPI_ERR_NO_SPACE;
    case EDQUOT:
      return MPI_ERR_QUOTA;
    case EBUSY:
    case ETXTBSY:
      return MPI_ERR_FILE_IN_USE;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
      return MPI_ERR_BAD_FILE;
    case EFAULT:
      return MPI_ERR_BUFFER;
    default:
      return MPI_ERR_IO;
  }
}

Failure current_failure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const file::StorageError& error) {
    return {error_class_of_file(error.number()), error.what()};
  } catch (const window::Misuse& misuse) {
    return {error_class_of(misuse.mistake()), misuse.what()};
  } catch (const Error& error) {
    return {error_class_of(error.cause()), error.what()};
  } catch (const std::bad_alloc&) {
    return {MPI_ERR_NO_MEM, "the process could not allocate memory"};
  } catch (const std::exception& exception) {
    return {MPI_ERR_OTHER, exception.what()};
  } catch (const __cxxabiv1::__forced_unwind&) {
    throw;  // the thread is being cancelled
  } catch (...) {
    return {MPI_ERR_OTHER, "a callback of the program threw an exception"};
  }
}

std::string message_of(const Failure& failure, std::string_view call) {
  return fmt::format("{}: {}", call_and_rank(call), failure.what());
}

int code_of(const Failure& failure, std::string_view call) {
  return can_carry_message(failure.code()) ? make_error_code(failure.code(), message_of(failure, call))
                                           : failure.code();
}

int report_failure(const Failure& failure, const char* call, ErrorScope* scope) {
  int code = code_of(failure, call);
  int of_request = failure.code_of_request;
  call_errhandler(failure.scope() != nullptr ? failure.scope() : scope, of_request != MPI_SUCCESS ? of_request : code,
                  fmt::format("{} ({})", message_of(failure, call), text_of_code(failure.code())));
  return code;
}

template <HandleKind kScope, class Object>
void create_errhandler(void (*function)(Object*, int*, ...), MPI_Errhandler& errhandler) {
  if (function == nullptr) reject_null("the function");
  errhandler = handles<Errhandler>.add(os::make_ref<ProgramErrhandler<kScope, Object>>(function));
}

template <class Scope>
void set_errhandler(Scope& scope, Errhandler& errhandler) {
  check_suits(errhandler, Scope::kKind);
  scope.set_errhandler(os::Ref(&errhandler));
}

void get_errhandler(const ErrorScope& scope, MPI_Errhandler& handle) {
  const os::Ref<Errhandler> errhandler = scope.errhandler();
  handle = errhandler ? handles<Errhandler>.add(errhandler) : MPI_ERRORS_ARE_FATAL;
}

void free_errhandler(MPI_Errhandler& handle) {
  define_errhandlers();
  resolve<Errhandler>(handle, "errhandler");
  handles<Errhandler>.remove(std::exchange(handle, MPI_ERRHANDLER_NULL));
}

void raise_error(ErrorScope& scope, int code) {
  call_errhandler(&scope, code,
                  fmt::format("{}: {}", call_and_rank("the program raised an error"), text_of_code(code)));
}

void set_file_errhandler(MPI_File file, Errhandler& errhandler) {
  check_suits(errhandler, File::kKind);
  file_scope(file).set_errhandler(os::Ref(&errhandler));
}
void get_file_errhandler(MPI_File file, MPI_Errhandler& handle) { get_errhandler(file_scope(file), handle); }
void raise_file_error(MPI_File file, int code) { raise_error(file_scope(file), code); }

}  // namespace

ErrorScope::ErrorScope() = default;
ErrorScope::~ErrorScope() = default;

os::Ref<Errhandler> ErrorScope::errhandler() const {
  const os::Guard guard(object_lock);
  return errhandler_;
}

void ErrorScope::set_errhandler(os::Ref<Errhandler> errhandler) {
  const os::Guard guard(object_lock);
  errhandler_ = std::move(errhandler);
}

void ErrorScope::inherit_errhandler(const ErrorScope& parent) { errhandler_ = parent.errhandler(); }

template <>
int report<Errhandler>(const char* call, MPI_Errhandler handle) {
  struct Unborn final : ErrorScope {
    [[nodiscard]] HandleBits handle_bits() const override { return bits_of(MPI_COMM_NULL); }
  } scope;
  Errhandler* errhandler = handles<Errhandler>.find(handle);
  if (errhandler == nullptr || !errhandler->suits(HandleKind::kComm)) return report(call);
  scope.set_errhandler(os::Ref(errhandler));
  return report(call, &scope);
}

void check_suits(const Errhandler& errhandler, HandleKind kind) {
  if (!errhandler.suits(kind)) reject(MPI_ERR_ERRHANDLER, "errhandler was made for another kind of object");
}

void define_errhandlers() {
  [[maybe_unused]] static const bool defined = [] {
    handles<Errhandler>.define(MPI_ERRORS_ARE_FATAL, *new FatalErrhandler);
    handles<Errhandler>.define(MPI_ERRORS_ABORT, *new FatalErrhandler);
    handles<Errhandler>.define(MPI_ERRORS_RETURN, *new Errhandler);
    return true;
  }();
}

void abort_job(int code) {
  std::fflush(nullptr);
  flush_fortran_units();
  bootstrap::abort_job(code);
}

void throw_failure(ErrorScope* scope, int code, fmt::string_view format, fmt::format_args arguments) {
  throw Failure(code, fmt::vformat(format, arguments), scope);
}

int error_class_of(Cause cause) {
  switch (cause) {
    case Cause::kNone:
      return MPI_SUCCESS;
    case Cause::kArgument:
      return MPI_ERR_ARG;
    case Cause::kBuffer:
      return MPI_ERR_BUFFER;
    case Cause::kTruncated:
      return MPI_ERR_TRUNCATE;
    case Cause::kMismatch:
      return MPI_ERR_NOT_SAME;
    case Cause::kNoMemory:
      return MPI_ERR_NO_MEM;
    case Cause::kPeerFailed:
      return MPI_ERR_PROC_ABORTED;
    case Cause::kUnsupported:
      return MPI_ERR_UNSUPPORTED_OPERATION;
    case Cause::kDevice:
    case Cause::kSystem:
      break;
  }
  return MPI_ERR_OTHER;
}

int current_error_class() { return current_failure().code(); }
int current_error_code(std::string_view call) { return code_of(current_failure(), call); }
int report(const char* call, ErrorScope* scope) { return report_failure(current_failure(), call, scope); }

}  // namespace baton::mpi

#include "bindings/errors.inc"

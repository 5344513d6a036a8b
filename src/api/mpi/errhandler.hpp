#pragma once

#include "api/mpi/handle.hpp"

namespace baton::mpi {

// As it stands, MPI_ERRORS_RETURN.
class Errhandler : public os::Counted {
 public:
  static constexpr HandleKind kKind = HandleKind::kErrhandler;
  using Handle = MPI_Errhandler;

  // Whether it may be set on objects of this kind.
  [[nodiscard]] virtual bool suits(HandleKind /*kind*/) const { return true; }
  [[nodiscard]] virtual bool fatal() const { return false; }
  // `object` is the handle of what the error belongs to. As in other MPIs, the call returns the code that the handler
  // leaves.
  virtual void call(HandleBits /*object*/, int& /*code*/) const {}

  MPI_Errhandler handle = MPI_ERRHANDLER_NULL;
};

// For a call that makes a communicator from groups alone.
template <>
[[gnu::cold]] int report<Errhandler>(const char* call, MPI_Errhandler handle);

void check_suits(const Errhandler& errhandler, HandleKind kind);

// Makes the predefined handlers valid. Any thread may call it, at any time.
void define_errhandlers();

// Flushes the program's output, and ends every process of the job.
[[noreturn]] void abort_job(int code);

}  // namespace baton::mpi

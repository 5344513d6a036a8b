#pragma once

#include "api/mpi/failure.hpp"
#include "api/mpi/send_buffer.hpp"

namespace baton::mpi {

// The groups and communicators that derive from a session keep a reference, for its buffer.
class Session final : public ErrorScope {
 public:
  static constexpr HandleKind kKind = HandleKind::kSession;
  using Handle = MPI_Session;

  [[nodiscard]] HandleBits handle_bits() const override { return bits_of(handle); }

  MPI_Session handle = MPI_SESSION_NULL;
  int thread_level = MPI_THREAD_MULTIPLE;
  SendBuffer send_buffer;
};

}  // namespace baton::mpi

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/mpi/attributes.hpp"
#include "api/mpi/failure.hpp"
#include "api/mpi/handle.hpp"
#include "api/mpi/info.hpp"
#include "api/mpi/send_buffer.hpp"
#include "api/mpi/session.hpp"
#include "communicator/communicator.hpp"

namespace baton::mpi {

// An operation that outlives its call keeps a reference, because the program may free the handle meanwhile.
class Comm final : public ErrorScope, public communicator::Communicator {
 public:
  static constexpr HandleKind kKind = HandleKind::kComm;
  using Handle = MPI_Comm;

  explicit Comm(Communicator&& communicator) : Communicator(std::move(communicator)) {}

  [[nodiscard]] HandleBits handle_bits() const override { return bits_of(handle); }

  MPI_Comm handle = MPI_COMM_NULL;
  os::Ref<const os::Counted> topology;     // set before the handle is returned, and shared with duplicates
  os::Ref<os::Counted> stream;             // what MPIX_Stream_comm_create attached
  os::Ref<Session> session;                // null in the world model
  std::vector<os::Ref<os::Counted>> ties;  // to other jobs; communicators made from this one share them
  bool to_parent = false;                  // MPI_Comm_get_parent gives it
  Attributes attributes;
  Info hints;
  SendBuffer send_buffer;
  std::string name;  // under object_lock
};

// Gives a new communicator its handle and its parent's error handler and session; MPI_COMM_NULL where there is none.
MPI_Comm publish(std::optional<communicator::Communicator> communicator, const Comm& parent);

void comm_set_info(Comm& comm, const Info* info);

// Throws for a predefined communicator too.
Comm& resolve_freeable(MPI_Comm handle);
void free_comm(MPI_Comm& handle);

}  // namespace baton::mpi

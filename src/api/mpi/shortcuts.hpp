// The commonest sends and receives, in under 200 instructions each: contiguous host memory, an eager size, a
// named rank, and a process that calls MPI from one thread. Each returns false, having done nothing, for anything
// else, wrong arguments included; the full function then runs.
#pragma once

#include "api/mpi/arguments.hpp"
#include "api/mpi/request.hpp"

namespace baton::mpi {

// Calls `act(comm, label, buffer)` if the arguments are of that kind.
template <class Act>
[[gnu::always_inline]] inline bool if_simple(const void* address, MPI_Count count, MPI_Datatype type_handle, int rank,
                                             int tag, MPI_Comm comm_handle, Act act) {
  const Datatype* type = handles<Datatype>.find(type_handle);
  Comm* comm = handles<Comm>.find(comm_handle);
  if (type == nullptr || comm == nullptr || static_cast<std::uint64_t>(count) > message::kEagerLimit) return false;
  const std::size_t item = type->dense_size();
  const std::size_t bytes = item * count;
  if (item == 0 || bytes > message::kEagerLimit || tag < 0 || !is_remote_rank(rank, *comm) || address == MPI_IN_PLACE ||
      (address == nullptr && bytes != 0) || !memory::all_memory_is_host()) [[unlikely]] {
    return false;
  }
  return act(*comm, message::Label{comm->context(), tag, comm->peer(rank)}, datatype::host_bytes(address, bytes));
}

[[gnu::always_inline]] inline bool send_at_once(const void* address, MPI_Count count, MPI_Datatype type,
                                                int destination, int tag, MPI_Comm comm) {
  const auto send = [](Comm& /*comm*/, message::Label label, datatype::Buffer buffer) __attribute__((always_inline)) {
    return engine().try_send_alone(label, buffer);
  };
  return if_simple(address, count, type, destination, tag, comm, send);
}

[[gnu::always_inline]] inline bool isend_at_once(const void* address, MPI_Count count, MPI_Datatype type,
                                                 int destination, int tag, MPI_Comm comm, MPI_Request* handle) {
  if (handle == nullptr || !send_at_once(address, count, type, destination, tag, comm)) return false;
  *handle = request_handle(kFinishedSend);
  return true;
}

[[gnu::always_inline]] inline bool ireceive_at_once(void* address, MPI_Count count, MPI_Datatype type, int source,
                                                    int tag, MPI_Comm comm, MPI_Request* handle) {
  const auto post = [handle](Comm & owner, message::Label label, datatype::Buffer buffer)
      __attribute__((always_inline)) {
    message::Request* request = engine().try_post_alone(label, buffer);
    if (request != nullptr) *handle = plain_handle(request, kForReceive, owner);
    return request != nullptr;
  };
  return handle != nullptr && if_simple(address, count, type, source, tag, comm, post);
}

}  // namespace baton::mpi

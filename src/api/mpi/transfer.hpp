// What the chapters that send and receive have in common.
#pragma once

#include <memory>

#include "api/mpi/request.hpp"

namespace baton::mpi {

// The rank is one of the communicator's, or for a receive MPI_ANY_SOURCE.
inline message::Label send_label(int destination, int tag, const Comm& comm) {
  return {comm.context(), tag, comm.peer(destination)};
}
inline message::Label receive_label(int source, int tag, const Comm& comm) {
  return {comm.context(), tag == MPI_ANY_TAG ? message::kAnyTag : tag,
          source == MPI_ANY_SOURCE ? message::kAnyPeer : comm.peer(source)};
}

// Sends a packed copy of the buffer, which the request owns, so that the program's own is free at once.
inline message::Request* start_send_of_copy(const message::Label& label, const datatype::Buffer& buffer) {
  struct Copy final : os::Counted {
    std::unique_ptr<std::byte[]> bytes;
  };
  const auto copy = os::make_ref<Copy>();
  copy->bytes = std::make_unique_for_overwrite<std::byte[]>(buffer.bytes);
  datatype::pack(buffer, 0, {copy->bytes.get(), buffer.bytes});
  message::Request* request = engine().start_send(label, datatype::host_bytes(copy->bytes.get(), buffer.bytes));
  request->owner = copy;
  return request;
}

// The arguments of a persistent send or receive.
class PersistentTransfer : public Operation {
 public:
  PersistentTransfer(const datatype::Buffer& buffer, int rank, int tag, Comm& comm)
      : Operation(&comm), buffer_(buffer), layout_(buffer.layout), rank_(rank), tag_(tag) {}

 protected:
  [[nodiscard]] Comm& comm() const { return static_cast<Comm&>(*scope()); }

  datatype::Buffer buffer_;
  os::Ref<const datatype::Layout> layout_;
  int rank_;
  int tag_;
};

}  // namespace baton::mpi

// Collectives that move data. Their variants with equal and unequal blocks share one description each.
#include "api/mpi/collective_call.hpp"

namespace baton::mpi {
namespace {

// A gather, or a scatter with `in` and `out` exchanged.
template <class Each>
void describe_rooted(Call& call, Blocks& mine, const Data& one, Blocks& all, Each& each, int root, const Comm& comm) {
  const Role role(root, comm);
  call.varying = Each::kVarying;
  call.root = role.root;
  call.in_place = role.is_root && role.is_member && one.in_place();
  if (role.is_root) all = each.blocks(comm.remote_size());
  if (role.is_member) mine = call.in_place ? all[root] : one.buffer();
  if (role.is_root && role.is_member && !call.in_place) check_distinct(mine.one(), all[root]);
}

template <class Each>
Call gather_call(const Name& name, const Data& send, Each&& receive, int root, const Comm& comm) {
  Call call{name, Pattern::kGather};
  describe_rooted(call, call.in, send, call.out, receive, root, comm);
  return call;
}

template <class Each>
Call scatter_call(const Name& name, Each&& send, const Data& receive, int root, const Comm& comm) {
  Call call{name, Pattern::kScatter};
  describe_rooted(call, call.out, receive, call.in, send, root, comm);
  return call;
}

template <class Each>
Call allgather_call(const Name& name, const Data& send, Each&& receive, const Comm& comm) {
  Call call{name, Pattern::kAllgather, Each::kVarying, check_in_place(send.in_place(), comm)};
  call.out = receive.blocks(comm.remote_size());
  call.in = call.in_place ? call.out[comm.rank()] : send.buffer();
  if (!call.in_place && !comm.inter()) check_distinct(call.in.one(), call.out[comm.rank()]);
  return call;
}

template <class Each>
Call alltoall_call(const Name& name, Each&& send, Each&& receive, const Comm& comm) {
  Call call{name, Pattern::kAlltoall, Each::kVarying, check_in_place(send.in_place(), comm)};
  call.out = receive.blocks(comm.remote_size());
  call.in = call.in_place ? call.out : send.blocks(comm.remote_size());
  if (!call.in_place) check_distinct(call.in[0], call.out[0]);
  return call;
}

template <Name kName>
void barrier(Comm& comm, auto&... form) {
  launch(comm, {kName, Pattern::kBarrier}, form...);
}

template <Name kName>
void bcast(const Data& data, int root, Comm& comm, auto&... form) {
  const Role role(root, comm);
  launch(comm,
         {.name = kName,
          .pattern = Pattern::kBroadcast,
          .root = role.root,
          .out = role.is_root || role.is_member ? data.buffer() : datatype::Buffer{}},
         form...);
}

template <Name kName>
void gather(const Data& send, const Data& receive, int root, Comm& comm, auto&... form) {
  launch(comm, gather_call(kName, send, EvenBlocks(receive), root, comm), form...);
}

template <Name kName>
void gatherv(const Data& send, void* address, Integers counts, Integers displacements, MPI_Datatype type, int root,
             Comm& comm, auto&... form) {
  launch(comm, gather_call(kName, send, UnevenBlocks(Side::kReceive, address, counts, displacements, type), root, comm),
         form...);
}

template <Name kName>
void scatter(const Data& send, const Data& receive, int root, Comm& comm, auto&... form) {
  launch(comm, scatter_call(kName, EvenBlocks(send), receive, root, comm), form...);
}

template <Name kName>
void scatterv(const void* address, Integers counts, Integers displacements, MPI_Datatype type, const Data& receive,
              int root, Comm& comm, auto&... form) {
  launch(comm,
         scatter_call(kName, UnevenBlocks(Side::kSend, address, counts, displacements, type), receive, root, comm),
         form...);
}

template <Name kName>
void allgather(const Data& send, const Data& receive, Comm& comm, auto&... form) {
  launch(comm, allgather_call(kName, send, EvenBlocks(receive), comm), form...);
}

template <Name kName>
void allgatherv(const Data& send, void* address, Integers counts, Integers displacements, MPI_Datatype type, Comm& comm,
                auto&... form) {
  launch(comm, allgather_call(kName, send, UnevenBlocks(Side::kReceive, address, counts, displacements, type), comm),
         form...);
}

template <Name kName>
void alltoall(const Data& send, const Data& receive, Comm& comm, auto&... form) {
  launch(comm, alltoall_call(kName, EvenBlocks(send), EvenBlocks(receive), comm), form...);
}

// `Types` is one datatype, or an array of them for MPI_Alltoallw.
template <Name kName, class Types>
void alltoallv(const void* sendbuf, Integers sendcounts, Integers sdispls, Types sendtypes, void* recvbuf,
               Integers recvcounts, Integers rdispls, Types recvtypes, Comm& comm, auto&... form) {
  launch(comm,
         alltoall_call(kName, UnevenBlocks(Side::kSend, sendbuf, sendcounts, sdispls, sendtypes),
                       UnevenBlocks(Side::kReceive, recvbuf, recvcounts, rdispls, recvtypes), comm),
         form...);
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/collectives.inc"

// Collectives that reduce.
#include "api/mpi/collective_call.hpp"
#include "api/mpi/op.hpp"

namespace baton::mpi {
namespace {

[[gnu::always_inline]] inline datatype::Buffer vector_at(const void* address, const char* name, MPI_Count count,
                                                         const Datatype& type) {
  if (address == MPI_IN_PLACE) [[unlikely]] {
    reject_in_place(name);
  }
  return type.buffer(address, count);
}

// For a rank that both gives an operand and takes a result.
[[gnu::always_inline]] inline void describe_both(Call& call, const void* sendbuf, void* recvbuf, MPI_Count count,
                                                 const Datatype& type, const Comm& comm) {
  call.in_place = check_in_place(sendbuf == MPI_IN_PLACE, comm);
  call.out = vector_at(recvbuf, "recvbuf", count, type);
  call.in = call.in_place ? call.out.one() : type.buffer(sendbuf, count);
  if (!call.in_place) check_distinct(call.in.one(), call.out.one());
}

template <Name kName>
void reduce(const void* sendbuf, void* recvbuf, MPI_Count count, MPI_Datatype type_handle, MPI_Op op, int root,
            Comm& comm, auto&... form) {
  const Role role(root, comm);
  const bool takes_part = role.is_root || role.is_member;  // a rank beside the root of an intercommunicator does not
  const Datatype& type = check_committed(takes_part ? type_handle : MPI_BYTE, "datatype");
  const Reducer reducer(resolve<Op>(takes_part ? op : MPI_BOR, "op"), type);
  Call call{.name = kName, .pattern = Pattern::kReduce, .root = role.root, .reduction = &reducer.reduction()};
  if (role.is_root && role.is_member) {
    describe_both(call, sendbuf, recvbuf, count, type, comm);
  } else if (role.is_root) {
    call.out = vector_at(recvbuf, "recvbuf", count, type);
  } else if (role.is_member) {
    call.in = vector_at(sendbuf, "sendbuf", count, type);
  }
  launch(comm, call, form...);
}

// An allreduce or a scan.
template <Name kName, Pattern kPattern>
void reduce_everywhere(const void* sendbuf, void* recvbuf, MPI_Count count, const Datatype& type, const Op& op,
                       Comm& comm, auto&... form) {
  if (kPattern != Pattern::kAllreduce && comm.inter()) reject(MPI_ERR_COMM, "comm is an intercommunicator");
  const Reducer reducer(op, type);
  Call call{.name = kName, .pattern = kPattern, .reduction = &reducer.reduction()};
  if (kPattern == Pattern::kExclusiveScan && comm.rank() == 0 && recvbuf == nullptr && sendbuf != MPI_IN_PLACE) {
    call.in = vector_at(sendbuf, "sendbuf", count, type);
  } else {
    describe_both(call, sendbuf, recvbuf, count, type, comm);
  }
  launch(comm, call, form...);
}

// `blocks_at(address)` cuts the operand.
Call reduce_scatter_call(const Name& name, const void* sendbuf, void* recvbuf, MPI_Count own_count,
                         const Datatype& type, const Comm& comm, auto blocks_at) {
  Call call{
      .name = name, .pattern = Pattern::kReduceScatter, .in_place = check_in_place(sendbuf == MPI_IN_PLACE, comm)};
  call.out = vector_at(recvbuf, "recvbuf", own_count, type);
  call.in = blocks_at(call.in_place ? recvbuf : sendbuf);
  if (!call.in_place) check_distinct(call.in[0], call.out.one());
  return call;
}

template <Name kName>
void reduce_scatter_block(const void* sendbuf, void* recvbuf, MPI_Count count, const Datatype& type, const Op& op,
                          Comm& comm, auto&... form) {
  const Reducer reducer(op, type);
  Call call = reduce_scatter_call(kName, sendbuf, recvbuf, count, type, comm, [&](const void* address) {
    return Blocks(type.buffer(address, count), count * type.extent());
  });
  call.reduction = &reducer.reduction();
  launch(comm, call, form...);
}

Blocks consecutive_blocks(BufferList& list, const void* address, const Integers& counts, const Datatype& type) {
  const Blocks blocks = list.reserve(static_cast<int>(counts.size()));
  std::ptrdiff_t offset = 0;
  for (int i = 0; i < std::ssize(counts); ++i) {
    const MPI_Count count = count_at(counts, i);
    list[i] = type.buffer(datatype::displaced(address, offset), count);
    offset += count * type.extent();
  }
  return blocks;
}

template <Name kName>
void reduce_scatter(const void* sendbuf, void* recvbuf, Integers recvcounts, const Datatype& type, const Op& op,
                    Comm& comm, auto&... form) {
  const Reducer reducer(op, type);
  const Integers counts = recvcounts.first(comm.size());
  BufferList list;
  Call call = reduce_scatter_call(kName, sendbuf, recvbuf, count_at(counts, comm.rank()), type, comm,
                                  [&](const void* address) { return consecutive_blocks(list, address, counts, type); });
  call.varying = true;
  call.reduction = &reducer.reduction();
  launch(comm, call, form...);
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/reductions.inc"

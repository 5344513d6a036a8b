// Collectives among the neighbours of a topology.
#include "api/mpi/collective_call.hpp"
#include "communicator/topology.hpp"

namespace baton::mpi {
namespace {

// The same block for every neighbour.
struct OneBlock {
  const Data& data;
  [[nodiscard]] Blocks blocks(int count) const { return count == 0 ? Blocks() : data.buffer(); }
};

template <class Send, class Receive>
void exchange(const Name& name, Send&& send, Receive&& receive, Comm& comm, auto&... form) {
  const auto* topology = static_cast<const communicator::Topology*>(comm.topology.get());
  if (topology == nullptr) reject(MPI_ERR_TOPOLOGY, "comm has no topology");
  const collective::Neighbourhood neighbourhood = topology->neighbourhood();
  launch(comm,
         {.name = name,
          .pattern = Pattern::kNeighbours,
          .varying = Receive::kVarying,
          .in = send.blocks(static_cast<int>(neighbourhood.destinations.size())),
          .out = receive.blocks(static_cast<int>(neighbourhood.sources.size())),
          .neighbourhood = &neighbourhood},
         form...);
}

template <Name kName>
void neighbor_allgather(const Data& send, const Data& receive, Comm& comm, auto&... form) {
  exchange(kName, OneBlock{send}, EvenBlocks(receive), comm, form...);
}

template <Name kName>
void neighbor_allgatherv(const Data& send, void* address, Integers counts, Integers displacements, MPI_Datatype type,
                         Comm& comm, auto&... form) {
  exchange(kName, OneBlock{send}, UnevenBlocks(Side::kReceive, address, counts, displacements, type), comm, form...);
}

template <Name kName>
void neighbor_alltoall(const Data& send, const Data& receive, Comm& comm, auto&... form) {
  exchange(kName, EvenBlocks(send), EvenBlocks(receive), comm, form...);
}

template <Name kName>
void neighbor_alltoallv(const void* sendbuf, Integers sendcounts, Integers sdispls, MPI_Datatype sendtype,
                        void* recvbuf, Integers recvcounts, Integers rdispls, MPI_Datatype recvtype, Comm& comm,
                        auto&... form) {
  exchange(kName, UnevenBlocks(Side::kSend, sendbuf, sendcounts, sdispls, sendtype),
           UnevenBlocks(Side::kReceive, recvbuf, recvcounts, rdispls, recvtype), comm, form...);
}

template <Name kName>
void neighbor_alltoallw(const void* sendbuf, Integers sendcounts, const MPI_Aint* sdispls,
                        const MPI_Datatype* sendtypes, void* recvbuf, Integers recvcounts, const MPI_Aint* rdispls,
                        const MPI_Datatype* recvtypes, Comm& comm, auto&... form) {
  exchange(kName, UnevenBlocks(Side::kSend, sendbuf, sendcounts, {sdispls, "sdispls"}, sendtypes),
           UnevenBlocks(Side::kReceive, recvbuf, recvcounts, {rdispls, "rdispls"}, recvtypes), comm, form...);
}

}  // namespace
}  // namespace baton::mpi

#include "bindings/neighbors.inc"

// Collectives, sends and receives, and the operations that programs create.
#include <cstring>
#include <limits>

#include "api/nccl/group.hpp"
#include "api/nccl/numbers.hpp"

namespace baton::nccl {
namespace {

using collective::Name;
using collective::Pattern;
using enum Pattern;

struct Data {
  const void* in;
  void* out;
  std::size_t count;
  int datatype;
};

datatype::Buffer on_device(const void* address, std::size_t bytes) {
  return {datatype::displaced(address, 0), bytes, nullptr, memory::Kind::kDevice};
}

std::size_t block_bytes(std::size_t count, int datatype, int blocks) {
  if (count > std::numeric_limits<std::ptrdiff_t>::max() / size_of(datatype) / blocks) {
    fail(Cause::kArgument, "count is {}, which is more than memory can hold", count);
  }
  return count * size_of(datatype);
}

void require_rank(int rank, const char* name, Comm& comm) {
  if (rank < 0 || rank >= comm.size()) {
    fail(Cause::kArgument, "{} is {} on rank {}, but the last rank is {}", name, rank, comm.rank(), comm.size() - 1);
  }
}

void set_operation(clique::StreamCall& asked, int op, int datatype, Comm& comm) {
  if (op >= ncclNumOps) {
    const Comm::WeightedSum sum = comm.weighted_sum(std::exchange(op, ncclSum));
    if (sum.datatype != datatype) {
      fail(Cause::kArgument, "datatype is {}, but op was created for datatype {}", datatype, sum.datatype);
    }
    asked.scaling = sum.scaling;
  }
  asked.call.reduction = &reduction_for(op, datatype);
  if (op == ncclAvg) asked.scaling = averaging(datatype, comm.size());
}

// A default argument is evaluated in the caller, so `site` is in the program. A group has the site of its last call.
ncclResult_t add_collective(const Name& name, Pattern pattern, const Data& data, std::optional<int> op, int root,
                            ncclComm_t handle, cudaStream_t stream, const void* site = __builtin_return_address(0)) {
  clique::call_site = site;
  return Group::call(name.text.data(), [&](Group& group) {
    const std::shared_ptr<Comm> comm = Comm::find(handle);
    require_rank(root, "root", *comm);
    const std::size_t bytes = block_bytes(data.count, data.datatype, comm->size());
    const auto stride = static_cast<std::ptrdiff_t>(bytes);
    const bool each_in = pattern == kScatter || pattern == kAlltoall || pattern == kReduceScatter;
    const bool each_out = pattern == kGather || pattern == kAlltoall || pattern == kAllgather;
    clique::StreamCall asked{{.name = name,
                              .pattern = pattern,
                              .root = root,
                              .in = {on_device(data.in, bytes), each_in ? stride : 0},
                              .out = {on_device(data.out, bytes), each_out ? stride : 0}}};
    if (op) set_operation(asked, *op, data.datatype, *comm);
    if (bytes == 0) return;
    if (pattern == kBroadcast && root == comm->rank() && data.in == nullptr) fail(Cause::kArgument, "sendbuff is null");
    group.order_for(comm, stream).collectives.push_back(asked);
  });
}

ncclResult_t add_transfer(const Name& name, clique::Transfer::Direction direction, const void* address,
                          std::size_t count, int datatype, int peer, ncclComm_t handle, cudaStream_t stream,
                          const void* site = __builtin_return_address(0)) {
  clique::call_site = site;
  return Group::call(name.text.data(), [&](Group& group) {
    const std::shared_ptr<Comm> comm = Comm::find(handle);
    require_rank(peer, "peer", *comm);
    const std::size_t bytes = block_bytes(count, datatype, 1);
    if (bytes == 0) return;
    clique::StreamQueue::Order& order = group.order_for(comm, stream);
    order.transfers_name = order.transfers.empty() ? name : Name("ncclGroupEnd");
    order.transfers.push_back({direction, peer, 0, on_device(address, bytes)});
  });
}

// The argument that later releases add. Most of it is advice about NCCL's own kernels.
struct CollectiveConfig {
  std::size_t size;
  std::array<unsigned, 2> magic_and_version;
  void* extensions;
  std::array<int, 4> block_counts;
  const char* algorithms;
  std::array<int, 2> policies;
  std::uint64_t profiler_tag;
  void* launch_event;  // if `size` reaches so far
};

template <class... Arguments>
ncclResult_t configured(std::string_view name, const void* argument, ncclResult_t (*plain)(Arguments...),
                        std::type_identity_t<Arguments>... arguments) {
  const auto* config = static_cast<const CollectiveConfig*>(argument);
  if (config == nullptr || config->size < sizeof *config || config->launch_event == nullptr) return plain(arguments...);
  return Group::call(name, [](Group&) { fail(Cause::kUnsupported, "Baton cannot record a launchCompletionEvent"); });
}

}  // namespace
}  // namespace baton::nccl

using namespace baton::nccl;  // NOLINT(google-build-using-namespace): the functions below must be global
using baton::Cause;
using baton::clique::Transfer;

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  return guarded(__func__, [&] {
    const int type = number_in(datatype);
    const std::byte& factor = require(static_cast<const std::byte*>(scalar), "scalar");
    ncclRedOp_t& result = require(op, "op");
    baton::clique::Scaling scaling{.multiply = reduction_for(ncclProd, type).kernel};
    if (number_in(residence) == ncclScalarHostImmediate) {
      std::memcpy(scaling.factor.data(), &factor, size_of(type));
    } else if (number_in(residence) == ncclScalarDevice) {
      scaling.factor_on_device = &factor;
    } else {
      fail(Cause::kArgument, "residence is {}, which is no ncclScalarResidence_t", number_in(residence));
    }
    result = static_cast<ncclRedOp_t>(Comm::find(comm)->add({type, scaling}));
  });
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return guarded(__func__, [&] { Comm::find(comm)->remove_weighted_sum(number_in(op)); });
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return add_collective("ncclAllReduce", kAllreduce, {sendbuff, recvbuff, count, number_in(datatype)}, number_in(op), 0,
                        comm, stream);
}

ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return add_collective("ncclReduce", kReduce, {sendbuff, recvbuff, count, number_in(datatype)}, number_in(op), root,
                        comm, stream);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return add_collective("ncclReduceScatter", kReduceScatter, {sendbuff, recvbuff, count, number_in(datatype)},
                        number_in(op), 0, comm, stream);
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return add_collective("ncclBroadcast", kBroadcast, {sendbuff, recvbuff, count, number_in(datatype)}, {}, root, comm,
                        stream);
}

ncclResult_t ncclBcast(void* buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return add_collective("ncclBcast", kBroadcast, {buff, buff, count, number_in(datatype)}, {}, root, comm, stream);
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclComm_t comm,
                           cudaStream_t stream) {
  return add_collective("ncclAllGather", kAllgather, {sendbuff, recvbuff, count, number_in(datatype)}, {}, 0, comm,
                        stream);
}

ncclResult_t ncclAlltoAll(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclComm_t comm,
                          cudaStream_t stream) {
  return add_collective("ncclAlltoAll", kAlltoall, {sendbuff, recvbuff, count, number_in(datatype)}, {}, 0, comm,
                        stream);
}

ncclResult_t ncclGather(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return add_collective("ncclGather", kGather, {sendbuff, recvbuff, count, number_in(datatype)}, {}, root, comm,
                        stream);
}

ncclResult_t ncclScatter(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                         ncclComm_t comm, cudaStream_t stream) {
  return add_collective("ncclScatter", kScatter, {sendbuff, recvbuff, count, number_in(datatype)}, {}, root, comm,
                        stream);
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add_transfer("ncclSend", Transfer::Direction::kSend, sendbuff, count, number_in(datatype), peer, comm, stream);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add_transfer("ncclRecv", Transfer::Direction::kReceive, recvbuff, count, number_in(datatype), peer, comm,
                      stream);
}

// For programs that were built with NVIDIA's header.
// NOLINTBEGIN(readability-identifier-naming): the names are NCCL's
#pragma GCC visibility push(default)
extern "C" {

ncclResult_t ncclAllReduceConfig(const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                                 ncclComm_t comm, cudaStream_t stream, const void* config) {
  return configured(__func__, config, ncclAllReduce, in, out, count, type, op, comm, stream);
}

ncclResult_t ncclReduceConfig(const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                              ncclComm_t comm, cudaStream_t stream, const void* config) {
  return configured(__func__, config, ncclReduce, in, out, count, type, op, root, comm, stream);
}

ncclResult_t ncclReduceScatterConfig(const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                                     ncclComm_t comm, cudaStream_t stream, const void* config) {
  return configured(__func__, config, ncclReduceScatter, in, out, count, type, op, comm, stream);
}

ncclResult_t ncclBroadcastConfig(const void* in, void* out, size_t count, ncclDataType_t type, int root,
                                 ncclComm_t comm, cudaStream_t stream, const void* config) {
  return configured(__func__, config, ncclBroadcast, in, out, count, type, root, comm, stream);
}

ncclResult_t ncclAllGatherConfig(const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm,
                                 cudaStream_t stream, const void* config) {
  return configured(__func__, config, ncclAllGather, in, out, count, type, comm, stream);
}

ncclResult_t ncclAlltoAllConfig(const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm,
                                cudaStream_t stream, const void* config) {
  return configured(__func__, config, ncclAlltoAll, in, out, count, type, comm, stream);
}

ncclResult_t ncclGatherConfig(const void* in, void* out, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                              cudaStream_t stream, const void* config) {
  return configured(__func__, config, ncclGather, in, out, count, type, root, comm, stream);
}

ncclResult_t ncclScatterConfig(const void* in, void* out, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                               cudaStream_t stream, const void* config) {
  return configured(__func__, config, ncclScatter, in, out, count, type, root, comm, stream);
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

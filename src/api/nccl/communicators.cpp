// Making, asking and ending communicators, and memory.
#include <bit>

#include "api/nccl/group.hpp"

namespace baton::nccl {
namespace {

namespace cuda = memory::cuda;

// Like the CUDA runtime, this takes GPU 0 on a thread that has not chosen one.
cuda::Context& current_context() {
  cuda::Context* const context = cuda::Context::current();
  return context != nullptr ? *context : cuda::Context::of_device(0);
}

// Programs built for other releases pass longer and shorter structures, which all start alike.
bool is_blocking(const ncclConfig_t* config, bool otherwise) {
  static constexpr ncclConfig_t kFresh = NCCL_CONFIG_INITIALIZER;
  if (config == nullptr) return otherwise;
  if (config->magic != kFresh.magic) fail(Cause::kArgument, "config does not start from NCCL_CONFIG_INITIALIZER");
  if (config->blocking == NCCL_CONFIG_UNDEF_INT) return otherwise;
  if (config->blocking != 0 && config->blocking != 1) {
    fail(Cause::kArgument, "config->blocking is {}, but must be 0 or 1", config->blocking);
  }
  return config->blocking == 1;
}

void add_rank(Group& group, ncclComm_t& handle, cuda::Context& context, const clique::Id& id, int rank, int size,
              bool blocking) {
  const std::shared_ptr<Comm> comm = Comm::create(context, blocking);
  group.add({comm, [=, forming = comm.get()] { forming->form(id, rank, size); }, comm, &handle});
}

void init_rank(Group& group, ncclComm_t* handle, int size, const ncclUniqueId& id, int rank,
               const ncclConfig_t* config) {
  require(handle, "comm") = NCCL_COMM_NULL;
  if (rank < 0 || rank >= size) fail(Cause::kArgument, "rank is {}, but nranks is {}", rank, size);
  const bool blocking = is_blocking(config, true);
  add_rank(group, *handle, current_context(), std::bit_cast<clique::Id>(id), rank, size, blocking);
}

}  // namespace
}  // namespace baton::nccl

using namespace baton;        // NOLINT(google-build-using-namespace): the functions below must be global
using namespace baton::nccl;  // NOLINT(google-build-using-namespace)

ncclResult_t ncclGetVersion(int* version) {
  return guarded(__func__, [&] { require(version, "version") = NCCL_VERSION_CODE; });
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return guarded(__func__, [&] {
    ncclUniqueId& result = require(id, "id");
    result = std::bit_cast<ncclUniqueId>(clique::make_id());
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId id, int rank) {
  return Group::call(__func__, [&](Group& group) { init_rank(group, comm, nranks, id, rank, nullptr); });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  return Group::call(__func__, [&](Group& group) { init_rank(group, comm, nranks, id, rank, config); });
}

// Every rank has the same list, so the first id is enough.
ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int nranks, int rank, int nids, ncclUniqueId* ids,
                                      ncclConfig_t* config) {
  return Group::call(__func__, [&](Group& group) {
    if (nids < 1) fail(Cause::kArgument, "nids is {}, but must be positive", nids);
    init_rank(group, comm, nranks, require(ids, "ids"), rank, config);
  });
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int nranks, const int* devices) {
  return Group::call(__func__, [&](Group& group) {
    require(comms, "comms");
    if (nranks < 1) fail(Cause::kArgument, "nranks is {}, but must be positive", nranks);
    std::vector<cuda::Context*> contexts;
    contexts.reserve(nranks);
    for (int rank = 0; rank < nranks; ++rank) {
      contexts.push_back(&cuda::Context::of_device(devices != nullptr ? devices[rank] : rank));
    }
    const clique::Id id = clique::make_id(clique::Span::kThisMachine);
    for (int rank = 0; rank < nranks; ++rank) add_rank(group, comms[rank], *contexts[rank], id, rank, nranks, true);
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* newcomm, ncclConfig_t* config) {
  return Group::call(__func__, [&](Group& group) {
    const std::shared_ptr<Comm> parent = Comm::find(comm);
    static_cast<void>(parent->queue());  // it must be ready
    require(newcomm, "newcomm") = NCCL_COMM_NULL;
    if (color < NCCL_SPLIT_NOCOLOR)
      fail(Cause::kArgument, "color is {}, but only NCCL_SPLIT_NOCOLOR is negative", color);
    const bool blocking = is_blocking(config, parent->blocking());
    const auto child = color == NCCL_SPLIT_NOCOLOR ? nullptr : Comm::create(parent->context(), blocking);
    group.add({parent, [=, host = parent.get()] { host->split(color, key, child.get()); }, child, newcomm});
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return Group::call(__func__, [&](Group& group) {
    if (comm == NCCL_COMM_NULL) return;
    const std::shared_ptr<Comm> found = Comm::find(comm);
    group.add({found, [host = found.get()] { host->finalize(); }});
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return comm == NCCL_COMM_NULL ? ncclSuccess : guarded(__func__, [&] { return Comm::find(comm)->destroy(); });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return comm == NCCL_COMM_NULL ? ncclSuccess : guarded(__func__, [&] { Comm::find(comm)->abort(); });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  return guarded(__func__, [&] { require(error, "error") = Comm::find(comm)->state("ncclCommGetAsyncError"); });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return guarded(__func__, [&] { require(count, "count") = Comm::find(comm)->size(); });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return guarded(__func__, [&] { require(device, "device") = Comm::find(comm)->context().device(); });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return guarded(__func__, [&] { require(rank, "rank") = Comm::find(comm)->rank(); });
}

ncclResult_t ncclMemAlloc(void** address, size_t size) {
  return guarded(__func__, [&] {
    require(address, "address") = nullptr;
    const cuda::Current current(current_context());
    if (size != 0) cuda::check(cuda::driver().allocate(address, size), "allocating device memory");
  });
}

ncclResult_t ncclMemFree(void* address) {
  return guarded(__func__, [&] {
    if (address == nullptr) return;
    const cuda::Current current(cuda::Context::of(cuda::device_allocation_at(address)));
    cuda::check(cuda::driver().free(address), "freeing device memory");
  });
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void* buffer, size_t /*size*/, void** handle) {
  return guarded(__func__, [&] {
    Comm::find(comm);
    require(handle, "handle") = buffer;
  });
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* /*handle*/) {
  return guarded(__func__, [&] { Comm::find(comm); });
}

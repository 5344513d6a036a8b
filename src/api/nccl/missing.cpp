// What Baton lacks, but PyTorch or nccl-tests must find in order to load. None reads its arguments. docs/nccl.md lists
// them.
#include "api/nccl/group.hpp"

namespace {

void refuse(baton::nccl::Group& /*group*/) { fail(baton::Cause::kUnsupported, "Baton does not have this call"); }

ncclResult_t missing(const char* name) { return baton::nccl::Group::call(name, refuse); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NCCL's
#pragma GCC visibility push(default)
extern "C" {

// Changing the members of a communicator
ncclResult_t ncclCommGetUniqueId() { return missing(__func__); }
ncclResult_t ncclCommGrow() { return missing(__func__); }
ncclResult_t ncclCommRevoke() { return missing(__func__); }
ncclResult_t ncclCommShrink() { return missing(__func__); }

// NCCL's own memory
ncclResult_t ncclCommMemStats() { return missing(__func__); }
ncclResult_t ncclCommResume() { return missing(__func__); }
ncclResult_t ncclCommSuspend() { return missing(__func__); }

// Windows and one-sided calls
ncclResult_t ncclCommWindowDeregister() { return missing(__func__); }
ncclResult_t ncclCommWindowRegister() { return missing(__func__); }
ncclResult_t ncclPutSignal() { return missing(__func__); }
ncclResult_t ncclSignal() { return missing(__func__); }
ncclResult_t ncclWaitSignal() { return missing(__func__); }
ncclResult_t ncclWinGetUserPtr() { return missing(__func__); }

// Calls from kernels
ncclResult_t ncclCommQueryProperties() { return missing(__func__); }
ncclResult_t ncclDevCommCreate() { return missing(__func__); }
ncclResult_t ncclDevCommDestroy() { return missing(__func__); }
ncclResult_t ncclGetLsaDevicePointer() { return missing(__func__); }
ncclResult_t ncclGetLsaMultimemDevicePointer() { return missing(__func__); }
ncclResult_t ncclGetMultimemDeviceLeInfo() { return missing(__func__); }
ncclResult_t ncclGetPeerDeviceLeInfo() { return missing(__func__); }
ncclResult_t ncclGetPeerDevicePointer() { return missing(__func__); }

// Others
ncclResult_t ncclSetEncryption() { return missing(__func__); }
// It stands in the place of ncclGroupEnd, so the group must end.
ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* /*info*/) {
  const ncclResult_t result = missing(__func__);
  ncclGroupEnd();
  return result;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

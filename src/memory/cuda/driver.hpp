// The CUDA driver. MPI calls use it only if the program has loaded it.
#pragma once

#include <string_view>

#include "memory/cuda/abi.hpp"

namespace baton::memory::cuda {

class Driver {
  struct Symbol {
    template <class Function>
    operator Function*() const {  // NOLINT(google-explicit-constructor): takes the type of the member that it fills
      return reinterpret_cast<Function*>(address);
    }
    void* address;
  };

  Symbol find(const char* name);

  void* library_;
  const char* missing_ = nullptr;

 public:
  explicit Driver(void* library) : library_(library) {}

  // A function that this driver is too old to have, or null.
  [[nodiscard]] const char* missing() const { return missing_; }

  Result (*initialise)(unsigned) = find("cuInit");
  Result (*error_text)(Result, const char**) = find("cuGetErrorString");
  Result (*pointer_attributes)(unsigned, const Attribute*, void**, const void*) = find("cuPointerGetAttributes");
  Result (*set_pointer_attribute)(const void*, Attribute, const void*) = find("cuPointerSetAttribute");

  Result (*current_context)(ContextHandle*) = find("cuCtxGetCurrent");
  Result (*push_context)(ContextHandle) = find("cuCtxPushCurrent_v2");
  Result (*pop_context)(ContextHandle*) = find("cuCtxPopCurrent_v2");
  Result (*context_id)(ContextHandle, std::uint64_t*) = find("cuCtxGetId");
  Result (*context_device)(int*) = find("cuCtxGetDevice");
  Result (*enable_peer_access)(ContextHandle, unsigned) = find("cuCtxEnablePeerAccess");
  Result (*device_count)(int*) = find("cuDeviceGetCount");
  Result (*retain_primary_context)(ContextHandle*, int) = find("cuDevicePrimaryCtxRetain");
  Result (*device_uuid)(Uuid*, int) = find("cuDeviceGetUuid_v2");

  Result (*allocate)(void**, std::size_t) = find("cuMemAlloc_v2");
  Result (*free)(void*) = find("cuMemFree_v2");
  Result (*allocate_pinned)(void**, std::size_t, unsigned) = find("cuMemHostAlloc");
  Result (*free_pinned)(void*) = find("cuMemFreeHost");
  Result (*pin)(void*, std::size_t, unsigned) = find("cuMemHostRegister_v2");
  Result (*pinned_address)(void**, void*, unsigned) = find("cuMemHostGetDevicePointer_v2");
  Result (*unpin)(void*) = find("cuMemHostUnregister");

  Result (*export_memory)(IpcHandle*, const void*) = find("cuIpcGetMemHandle");
  Result (*import_memory)(void**, IpcHandle, unsigned) = find("cuIpcOpenMemHandle_v2");
  Result (*close_import)(void*) = find("cuIpcCloseMemHandle");

  Result (*create_stream)(StreamHandle*, unsigned, int) = find("cuStreamCreateWithPriority");
  Result (*stream_context)(StreamHandle, ContextHandle*) = find("cuStreamGetCtx");
  Result (*query_stream)(StreamHandle) = find("cuStreamQuery");
  Result (*synchronize_stream)(StreamHandle) = find("cuStreamSynchronize");
  Result (*create_event)(EventHandle*, unsigned) = find("cuEventCreate");
  Result (*record_event)(EventHandle, StreamHandle, unsigned) = find("cuEventRecordWithFlags");
  Result (*wait_for_event)(StreamHandle, EventHandle, unsigned) = find("cuStreamWaitEvent");
  Result (*query_event)(EventHandle) = find("cuEventQuery");
  Result (*synchronize_event)(EventHandle) = find("cuEventSynchronize");

  Result (*capture_of)(StreamHandle, CaptureState*, std::uint64_t*, GraphHandle*, void*,
                       void*) = find("cuStreamGetCaptureInfo_v2");
  Result (*exchange_capture_mode)(CaptureMode*) = find("cuThreadExchangeStreamCaptureMode");
  Result (*create_user_object)(UserObjectHandle*, void*, void (*)(void*), unsigned,
                               unsigned) = find("cuUserObjectCreate");
  Result (*release_user_object)(UserObjectHandle, unsigned) = find("cuUserObjectRelease");
  Result (*give_to_graph)(GraphHandle, UserObjectHandle, unsigned, unsigned) = find("cuGraphRetainUserObject");

  Result (*copy)(void*, const void*, std::size_t, StreamHandle) = find("cuMemcpyAsync");
  Result (*copy_2d)(const Copy2d*, StreamHandle) = find("cuMemcpy2DAsync_v2");
  Result (*call_host)(StreamHandle, void (*)(void*), void*) = find("cuLaunchHostFunc");
  Result (*write_value)(StreamHandle, void*, std::uint32_t, unsigned) = find("cuStreamWriteValue32_v2");
  Result (*wait_for_value)(StreamHandle, const void*, std::uint32_t, unsigned) = find("cuStreamWaitValue32_v2");

  Result (*load_module)(ModuleHandle*, const void*) = find("cuModuleLoadData");
  Result (*find_function)(FunctionHandle*, ModuleHandle, const char*) = find("cuModuleGetFunction");
  Result (*launch)(FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, StreamHandle,
                   void**, void**) = find("cuLaunchKernel");
};

// Null if the program has not loaded a driver. Once found, it stays loaded.
const Driver* find_driver();

// Throws if there is none, or if it is too old.
const Driver& driver();

// Loads and initialises it, for interfaces that are of no use without a GPU.
const Driver& open_driver();

[[noreturn, gnu::cold]] void fail_in_driver(Result result, std::string_view action);

// Throws "<action>: <the driver's words>".
inline void check(Result result, std::string_view action) {
  if (result != Result::kSuccess) [[unlikely]] {
    fail_in_driver(result, action);
  }
}

}  // namespace baton::memory::cuda

// A stand-in for libcuda.so.1, for tests on machines without a GPU. It is strict where the real driver is: calls need
// a current context, freeing waits for every stream, and a kernel that strays spoils the process for good. streams.cpp
// has the rules of streams and graphs.
//
// DOUBLE_GPUS=2 gives it a second GPU, DOUBLE_NO_PEER_ACCESS keeps the two apart, and DOUBLE_NO_PINNING makes it refuse
// to pin existing memory.
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "gpu/double/memory.hpp"
#include "gpu/double/streams.hpp"
#include "memory/cuda/arithmetic.hpp"
#include "memory/cuda/view.hpp"

using namespace baton::driver_double;  // NOLINT(google-build-using-namespace): the functions below must be global
using namespace baton::memory::cuda;   // NOLINT(google-build-using-namespace)
using enum Result;

namespace {

std::atomic<bool> initialised{false};
std::array<OpaqueContext, 2> contexts{{{0, 1}, {1, 2}}};
thread_local std::array<ContextHandle, 16> context_stack{};
thread_local std::size_t context_depth = 0;

Memory& memory() {
  static Memory& instance = *new Memory;
  return instance;
}

Result allocate(void** address, std::size_t size, Origin origin, void* start = nullptr) {
  if (const Result refusal = admit_unsafe_call(); refusal != kSuccess) return refusal;
  if (current() == nullptr) return kInvalidContext;
  return memory().add({static_cast<std::byte*>(start), size, nullptr, origin, current(), current()->device}, address);
}

Result release(void* address) {
  if (const Result refusal = admit_unsafe_call(); refusal != kSuccess) return refusal;
  synchronize_all();
  return memory().remove(address);
}

// What a kernel does when it touches memory.
std::byte* touch(const void* address, std::size_t size, std::size_t alignment = 1) {
  std::byte* bytes = memory().reach(address, size);
  if (bytes == nullptr || reinterpret_cast<std::uintptr_t>(address) % alignment != 0) fault = kIllegalAddress;
  const Range range = memory().find(address).value_or(Range{});
  ContextHandle own = Stream::running_context;
  if (range.origin == Origin::kPlain && range.context != own && !own->reaches_peer) fault = kIllegalAddress;
  return fault == kSuccess ? bytes : nullptr;
}

// As with the real driver, a copy has finished when the call returns if a side is pageable, or both are pinned.
Result copy_rows(const Copy2d& rows, StreamHandle stream) {
  bool pageable = false;
  const auto resolve = [&](const Copy2d::Side& side) {
    auto* address = static_cast<std::byte*>(const_cast<void*>(side.address));
    if (memory().in_device_space(address) || memory().find(address)) {
      return memory().reach(address, side.pitch * (rows.height - 1) + rows.width);
    }
    pageable = true;
    return address;
  };
  std::byte* to = resolve(rows.to);
  const std::byte* from = resolve(rows.from);
  if (to == nullptr || from == nullptr || std::min(rows.to.pitch, rows.from.pitch) < rows.width) return kInvalidValue;
  const Result result = enqueue(stream, [=] {
    for (std::size_t row = 0; row < rows.height; ++row) {
      std::memmove(to + row * rows.to.pitch, from + row * rows.from.pitch, rows.width);
    }
  });
  const auto is_pinned = [](const Copy2d::Side& side) {
    return memory().find(side.address).value_or(Range{}).on_host();
  };
  const bool waits = pageable || (is_pinned(rows.to) && is_pinned(rows.from));
  return waits && result == kSuccess ? synchronize(stream) : result;
}

void run_copy_kernel(CopyJob job) {
  for (View* view : {&job.to.view, &job.from.view}) {
    if (view->tree != nullptr) view->tree = reinterpret_cast<const std::int64_t*>(touch(view->tree, 1));
  }
  for (std::uint64_t at = 0; at < job.bytes && fault == kSuccess;) {
    const Run to = job.to.run_at(at);
    const Run from = job.from.run_at(at);
    const std::uint64_t size = std::min({to.size, from.size, job.bytes - at});
    if (size % job.unit != 0) fault = kIllegalAddress;
    std::byte* target = touch(to.data, size, job.unit);
    const std::byte* source = touch(from.data, size, job.unit);
    if (fault == kSuccess) std::memmove(target, source, size);
    at += size;
  }
}

struct RunReduceKernel {
  template <baton::memory::Operator kOp, class Number>
  void visit() const {
    const auto reach = [&](const std::byte* address) { return touch(address, job.bytes, alignof(Number)); };
    const std::array arrays = {reach(job.out), reach(job.left), reach(job.right)};
    if (fault != kSuccess) return;
    baton::memory::reduce_each<kOp, Number>(arrays[0], arrays[1], arrays[2], job.bytes / sizeof(Number));
  }
  ReduceJob job;
};

struct RunScaleKernel {
  template <class Number>
  void visit() const {
    ScaleJob reached = job;
    reached.out = touch(job.out, job.bytes, alignof(Number));
    reached.in = touch(job.in, job.bytes, alignof(Number));
    if (job.factor_address != nullptr)
      reached.factor_address = touch(job.factor_address, sizeof(Number), alignof(Number));
    if (fault == kSuccess) ScaleOnHost{reached}.visit<Number>();
  }
  ScaleJob job;
};

const std::map<std::string_view, int> kKernels = {{"baton_copy", 0}, {"baton_reduce", 1}, {"baton_scale", 2}};

}  // namespace

ContextHandle baton::driver_double::current() { return context_stack[context_depth]; }

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter): the names are CUDA's
#pragma GCC visibility push(default)
extern "C" {

Result cuInit(unsigned) {
  initialised = true;
  return kSuccess;
}
Result cuGetErrorString(Result result, const char** text) {
  return give(text, result == kIllegalAddress ? "an illegal memory access was encountered" : "refused by the double");
}

// Only the double has this. It stands for a kernel of the program's that strays.
Result cuDoubleStray() {
  return enqueue(nullptr, [] { fault = kIllegalAddress; });
}

// ---- Devices and contexts

Result cuDeviceGetCount(int* count) { return give(count, std::getenv("DOUBLE_GPUS") != nullptr ? 2 : 1); }
Result cuDeviceGetUuid_v2(Uuid* uuid, int device) { return give(uuid, Uuid{static_cast<char>('a' + device)}); }
Result cuDevicePrimaryCtxRetain(ContextHandle* context, int device) { return give(context, &contexts.at(device)); }
Result cuDevicePrimaryCtxReset_v2(int device) {
  synchronize_all();
  memory().remove_all_of(&contexts.at(device));
  contexts.at(device).id += contexts.size();
  fault = kSuccess;
  return kSuccess;
}
Result cuCtxGetCurrent(ContextHandle* context) { return initialised ? give(context, current()) : kNotInitialized; }
Result cuCtxSetCurrent(ContextHandle context) { return give(&context_stack[context_depth], context); }
Result cuCtxPushCurrent_v2(ContextHandle context) {
  return admit_call() == kSuccess ? give(&context_stack.at(++context_depth), context) : kNotPermitted;
}
Result cuCtxPopCurrent_v2(ContextHandle* context) { return give(context, context_stack.at(context_depth--)); }
Result cuCtxGetId(ContextHandle context, std::uint64_t* id) { return give(id, context->id.load()); }
Result cuCtxGetDevice(int* device) { return current() != nullptr ? give(device, current()->device) : kInvalidContext; }
Result cuCtxEnablePeerAccess(ContextHandle, unsigned) {
  if (std::getenv("DOUBLE_NO_PEER_ACCESS") != nullptr) return kNotSupported;
  return current()->reaches_peer.exchange(true) ? kPeerAccessAlreadyEnabled : kSuccess;
}

// ---- Memory

Result cuMemAlloc_v2(void** address, std::size_t size) { return allocate(address, size, Origin::kPlain); }
Result cuMemAllocManaged(void** address, std::size_t size, unsigned) {
  return allocate(address, size, Origin::kManaged);
}
Result cuMemAllocAsync(void** address, std::size_t size, StreamHandle) {
  return allocate(address, size, Origin::kPool);
}
Result cuMemHostAlloc(void** address, std::size_t size, unsigned) { return allocate(address, size, Origin::kPinned); }
Result cuMemHostRegister_v2(void* start, std::size_t size, unsigned) {
  return std::getenv("DOUBLE_NO_PINNING") != nullptr ? kNotSupported
                                                     : allocate(&start, size, Origin::kRegistered, start);
}
Result cuMemHostGetDevicePointer_v2(void** address, void* start, unsigned) {
  return memory().find(start).value_or(Range{}).on_host() ? give(address, start) : kInvalidValue;
}
Result cuMemFree_v2(void* address) { return release(address); }
Result cuMemFreeHost(void* address) { return release(address); }
Result cuMemHostUnregister(void* address) { return release(address); }
Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  *total = Memory::kCapacity;
  return give(free, memory().free_bytes());
}

// Virtual memory management: the reservation is the allocation.
Result cuMemAddressReserve(void** address, std::size_t size, std::size_t, void*, std::uint64_t) {
  return allocate(address, size, Origin::kPool);
}
Result cuMemAddressFree(void* address, std::size_t) { return release(address); }
Result cuMemCreate() { return kSuccess; }
Result cuMemMap() { return kSuccess; }
Result cuMemSetAccess() { return kSuccess; }
Result cuMemUnmap() { return kSuccess; }
Result cuMemRelease() { return kSuccess; }

Result cuPointerGetAttributes(unsigned count, const Attribute* asked, void** answers, const void* address) {
  if (!initialised) return kNotInitialized;
  if (admit_call() != kSuccess) return kNotPermitted;
  const Range range = memory().find(address).value_or(Range{});
  const MemoryType type = range.id == 0     ? MemoryType::kUnknown
                          : range.on_host() ? MemoryType::kHost
                                            : MemoryType::kDevice;
  for (unsigned index = 0; index < count; ++index) {
    void* answer = answers[index];
    switch (asked[index]) {
        // clang-format off
      case Attribute::kContext: give(answer, range.origin == Origin::kPool ? nullptr : range.context); break;
      case Attribute::kMemoryType: give(answer, type); break;
      case Attribute::kSynchronousCopies: give(answer, range.synchronous ? 1U : 0U); break;
      case Attribute::kBufferId: give(answer, range.id); break;
      case Attribute::kIsManaged: give(answer, range.origin == Origin::kManaged ? 1U : 0U); break;
      case Attribute::kDeviceOrdinal: give(answer, range.device); break;
      case Attribute::kIsIpcCapable: give(answer, range.id != 0 && range.origin == Origin::kPlain ? 1U : 0U); break;
      case Attribute::kRangeStart: give(answer, range.start); break;
      case Attribute::kRangeSize: give(answer, range.size); break;
        // clang-format on
    }
  }
  return kSuccess;
}
Result cuPointerSetAttribute(const void*, Attribute, const void* start) { return memory().make_synchronous(start); }

Result cuIpcGetMemHandle(IpcHandle* handle, const void* start) { return memory().export_to(*handle, start); }
Result cuIpcOpenMemHandle_v2(void** address, IpcHandle handle, unsigned) {
  return current() != nullptr ? memory().import_from(handle, current(), current()->device, address) : kInvalidContext;
}
Result cuIpcCloseMemHandle(void* address) { return release(address); }

// ---- Work

Result cuMemcpy2DAsync_v2(const Copy2d* rows, StreamHandle stream) { return copy_rows(*rows, stream); }
Result cuMemcpyAsync(void* to, const void* from, std::size_t size, StreamHandle stream) {
  return copy_rows({{.address = from, .pitch = size}, {.address = to, .pitch = size}, size, 1}, stream);
}
Result cuMemsetD8_v2(void* address, unsigned char value, std::size_t size) {
  const Result result = enqueue(nullptr, [=] { std::memset(touch(address, size), value, size); });
  return memory().find(address).value_or(Range{}).synchronous ? synchronize(nullptr) : result;
}
Result cuStreamWriteValue32_v2(StreamHandle stream, void* address, std::uint32_t value, unsigned) {
  auto* word = reinterpret_cast<std::atomic<std::uint32_t>*>(memory().reach(address, sizeof value));
  if (word == nullptr) return kInvalidValue;
  return enqueue(stream, [=] {
    if (fault == kSuccess) *word = value;
  });
}
Result cuStreamWaitValue32_v2(StreamHandle stream, const void* address, std::uint32_t value, unsigned) {
  const auto* word = reinterpret_cast<std::atomic<std::uint32_t>*>(memory().reach(address, sizeof value));
  if (word == nullptr) return kInvalidValue;
  return enqueue(stream, [=] {
    while (static_cast<std::int32_t>(*word - value) < 0) std::this_thread::sleep_for(std::chrono::microseconds(50));
  });
}

Result cuModuleLoadData(ModuleHandle*, const void*) { return synchronize_all_under_lock(); }
Result cuModuleGetFunction(const int** function, ModuleHandle, const char* name) {
  return give(function, &kKernels.at(name));
}
Result cuLaunchKernel(const int* function, unsigned blocks, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                      StreamHandle stream, void** arguments, void**) {
  if (blocks == 0) return kInvalidValue;
  if (function == &kKernels.at("baton_copy")) {
    return enqueue(stream, [job = *static_cast<CopyJob*>(arguments[0])] { run_copy_kernel(job); });
  }
  if (function == &kKernels.at("baton_scale")) {
    return enqueue(stream,
                   [job = *static_cast<ScaleJob*>(arguments[0])] { visit_number(job.element, RunScaleKernel{job}); });
  }
  return enqueue(stream, [job = *static_cast<ReduceJob*>(arguments[0])] {
    visit_reduction(job.op, job.element, RunReduceKernel{job});
  });
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, readability-named-parameter)

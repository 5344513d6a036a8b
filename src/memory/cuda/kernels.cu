// The kernels take any grid: threads stride over the work.
#include <cuda.h>

#include "memory/cuda/abi.hpp"
#include "memory/cuda/arithmetic.hpp"
#include "memory/cuda/view.hpp"

namespace baton::memory::cuda {
namespace {

template <class Ours, class Theirs>
constexpr bool same(Ours ours, Theirs theirs) {
  return static_cast<int>(ours) == static_cast<int>(theirs);
}

static_assert(same(Result::kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY) && same(Result::kNotReady, CUDA_ERROR_NOT_READY));
static_assert(same(Attribute::kContext, CU_POINTER_ATTRIBUTE_CONTEXT) &&
              same(Attribute::kMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) &&
              same(Attribute::kSynchronousCopies, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) &&
              same(Attribute::kBufferId, CU_POINTER_ATTRIBUTE_BUFFER_ID) &&
              same(Attribute::kIsManaged, CU_POINTER_ATTRIBUTE_IS_MANAGED) &&
              same(Attribute::kDeviceOrdinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) &&
              same(Attribute::kIsIpcCapable, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE) &&
              same(Attribute::kRangeStart, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) &&
              same(Attribute::kRangeSize, CU_POINTER_ATTRIBUTE_RANGE_SIZE));
static_assert(same(MemoryType::kHost, CU_MEMORYTYPE_HOST) && same(MemoryType::kDevice, CU_MEMORYTYPE_DEVICE) &&
              same(MemoryType::kUnified, CU_MEMORYTYPE_UNIFIED));
static_assert(same(kStreamNonBlocking, CU_STREAM_NON_BLOCKING) && same(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING) &&
              same(kPinnedForAllContexts, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP) &&
              same(kPinnedForAllContexts, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP) &&
              same(kEnablePeerAccess, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) &&
              same(kWaitUntilAtLeast, CU_STREAM_WAIT_VALUE_GEQ));
static_assert(same(Result::kPeerAccessAlreadyEnabled, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) &&
              same(CaptureState::kActive, CU_STREAM_CAPTURE_STATUS_ACTIVE) &&
              same(CaptureState::kInvalidated, CU_STREAM_CAPTURE_STATUS_INVALIDATED) &&
              same(CaptureMode::kRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED) &&
              same(kEventOutsideGraph, CU_EVENT_RECORD_EXTERNAL) && same(kEventOutsideGraph, CU_EVENT_WAIT_EXTERNAL) &&
              same(kDestructorIsUnordered, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) &&
              same(kMoveReferenceToGraph, CU_GRAPH_USER_OBJECT_MOVE));
static_assert(sizeof(IpcHandle) == sizeof(CUipcMemHandle) && sizeof(Uuid) == sizeof(CUuuid));
static_assert(sizeof(Copy2d) == sizeof(CUDA_MEMCPY2D) && offsetof(Copy2d, to) == offsetof(CUDA_MEMCPY2D, dstXInBytes) &&
              offsetof(Copy2d::Side, address) == offsetof(CUDA_MEMCPY2D, srcDevice) &&
              offsetof(Copy2d::Side, pitch) == offsetof(CUDA_MEMCPY2D, srcPitch));

__device__ std::uint64_t thread_index() { return std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ std::uint64_t thread_count() { return std::uint64_t{gridDim.x} * blockDim.x; }

template <class Unit>
__device__ void copy_unit(std::byte* to, const std::byte* from) {
  *reinterpret_cast<Unit*>(to) = *reinterpret_cast<const Unit*>(from);
}

template <class Number, std::size_t kLanes>
struct alignas(alignof(Number) * kLanes) Vector {
  Number lanes[kLanes];
};

struct Reducer {
  // Reduces the whole vectors from byte `start` on, and returns where they end.
  template <Operator kOp, class Number, std::size_t kLanes>
  __device__ std::uint64_t sweep(std::uint64_t start) const {
    using Lanes = Vector<Number, kLanes>;
    const std::uint64_t end = job.bytes - job.bytes % sizeof(Lanes);
#pragma unroll 1
    for (auto at = start + thread_index() * sizeof(Lanes); at < end; at += thread_count() * sizeof(Lanes)) {
      Lanes left = *reinterpret_cast<const Lanes*>(job.left + at);
      const Lanes right = *reinterpret_cast<const Lanes*>(job.right + at);
      for (std::size_t lane = 0; lane < kLanes; ++lane) {
        left.lanes[lane] = combine<kOp>(left.lanes[lane], right.lanes[lane]);
      }
      *reinterpret_cast<Lanes*>(job.out + at) = left;
    }
    return end;
  }

  // Only sums get wide loads: they are nearly all large reductions, and each copy costs time when the driver compiles.
  template <Operator kOp, class Number>
  __device__ void visit() const {
    std::uint64_t done = 0;
    if constexpr (kOp == Operator::kSum) {
      const auto bits = reinterpret_cast<std::uintptr_t>(job.out) | reinterpret_cast<std::uintptr_t>(job.left) |
                        reinterpret_cast<std::uintptr_t>(job.right);
      if (bits % 16 == 0) done = sweep<kOp, Number, 16 / sizeof(Number)>(0);
    }
    sweep<kOp, Number, 1>(done);
  }

  const ReduceJob& job;
};

struct Scaler {
  template <class Number, std::size_t kLanes>
  __device__ std::uint64_t sweep(std::uint64_t start) const {
    using Lanes = Vector<Number, kLanes>;
    const std::byte* address = job.factor_address != nullptr ? job.factor_address : job.factor.data();
    const Number factor = *reinterpret_cast<const Number*>(address);
    const std::uint64_t end = job.bytes - job.bytes % sizeof(Lanes);
#pragma unroll 1
    for (auto at = start + thread_index() * sizeof(Lanes); at < end; at += thread_count() * sizeof(Lanes)) {
      Lanes numbers = *reinterpret_cast<const Lanes*>(job.in + at);
      for (Number& number : numbers.lanes) number = scaled(number, factor, job.divisor);
      *reinterpret_cast<Lanes*>(job.out + at) = numbers;
    }
    return end;
  }

  template <class Number>
  __device__ void visit() const {
    std::uint64_t done = 0;
    if constexpr (!std::is_integral_v<Number>) {
      const auto bits = reinterpret_cast<std::uintptr_t>(job.out) | reinterpret_cast<std::uintptr_t>(job.in);
      if (bits % 16 == 0) done = sweep<Number, 16 / sizeof(Number)>(0);
    }
    sweep<Number, 1>(done);
  }

  const ScaleJob& job;
};

}  // namespace

extern "C" __global__ void baton_copy(const __grid_constant__ CopyJob job) {
  for (std::uint64_t at = thread_index() * job.unit; at < job.bytes; at += thread_count() * job.unit) {
    std::byte* to = job.to.run_at(at).data;
    const std::byte* from = job.from.run_at(at).data;
    switch (job.unit) {
        // clang-format off
      case 16: copy_unit<uint4>(to, from); break;
      case 8: copy_unit<std::uint64_t>(to, from); break;
      case 4: copy_unit<std::uint32_t>(to, from); break;
      case 2: copy_unit<std::uint16_t>(to, from); break;
      default: *to = *from;
        // clang-format on
    }
  }
}

extern "C" __global__ void baton_reduce(const __grid_constant__ ReduceJob job) {
  visit_reduction(job.op, job.element, Reducer{job});
}

extern "C" __global__ void baton_scale(const __grid_constant__ ScaleJob job) { visit_number(job.element, Scaler{job}); }

}  // namespace baton::memory::cuda

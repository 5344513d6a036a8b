// The types and constants of CUDA's driver interface that Baton uses, so that it builds with no toolkit.
// kernels.cu checks them against the toolkit's header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace baton::memory::cuda {

enum class Result : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kInvalidContext = 201,
  kNotReady = 600,
  kIllegalAddress = 700,
  kPeerAccessAlreadyEnabled = 704,
  kNotPermitted = 800,
  kNotSupported = 801,
};

using ContextHandle = struct OpaqueContext*;
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using GraphHandle = struct OpaqueGraph*;
using UserObjectHandle = struct OpaqueUserObject*;

using Uuid = std::array<char, 16>;
using IpcHandle = std::array<char, 64>;

enum class Attribute : int {
  kContext = 1,
  kMemoryType = 2,
  kSynchronousCopies = 6,
  kBufferId = 7,
  kIsManaged = 8,
  kDeviceOrdinal = 9,
  kIsIpcCapable = 10,
  kRangeStart = 11,
  kRangeSize = 12,
};

enum class MemoryType : unsigned { kUnknown = 0, kHost = 1, kDevice = 2, kUnified = 4 };

enum class CaptureState : int { kNone = 0, kActive = 1, kInvalidated = 2 };
enum class CaptureMode : int { kGlobal = 0, kThreadLocal = 1, kRelaxed = 2 };

struct Copy2d {
  struct Side {
    std::size_t x = 0;
    std::size_t y = 0;
    MemoryType type = MemoryType::kUnified;
    const void* host = nullptr;
    const void* address = nullptr;
    void* array = nullptr;
    std::size_t pitch = 0;
  };

  Side from;
  Side to;
  std::size_t width = 0;
  std::size_t height = 0;
};

inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr unsigned kEventOutsideGraph = 1;  // a captured record or wait becomes a node, and not an edge
inline constexpr unsigned kDestructorIsUnordered = 1;
inline constexpr unsigned kMoveReferenceToGraph = 1;
inline constexpr unsigned kPinnedForAllContexts = 1 | 2;  // portable, and mapped for kernels
inline constexpr unsigned kEnablePeerAccess = 1;
inline constexpr unsigned kWaitUntilAtLeast = 0;
inline constexpr int kHighestPriority = -100;  // the driver raises it to the highest that it has

}  // namespace baton::memory::cuda

// What `baton bench collectives` tells its ranks.
#pragma once

#include <array>
#include <cstdint>

namespace baton::bench::collectives {

enum Collective : std::uint8_t { kAllreduce, kReduceScatter, kAllgather, kAlltoall, kBroadcast, kReduce };
enum Operation : std::uint8_t { kSum, kProduct, kMin, kMax };
enum Memory : std::uint8_t { kHost, kCuda };

inline constexpr std::array kCollectiveNames{"allreduce", "reduce-scatter", "allgather",
                                             "alltoall",  "broadcast",      "reduce"};
inline constexpr std::array kOperationNames{"sum", "product", "min", "max"};
inline constexpr std::array kTypeNames{"float", "double", "int8", "uint8", "int32", "uint32", "int64", "uint64"};
inline constexpr std::array kMemoryNames{"host", "cuda"};

// The ranks get these as their arguments, in this order. The first four are places in the lists above.
struct Options {
  std::uint64_t collective = kAllreduce;
  std::uint64_t operation = kSum;
  std::uint64_t type = 0;
  std::uint64_t memory = kHost;
  std::uint64_t least_bytes = 8;
  std::uint64_t most_bytes = 32 << 20;
  std::uint64_t factor = 2;
  std::uint64_t calls = 0;  // 0 to let the size decide
  std::uint64_t json = 0;
};
using Arguments = std::array<std::uint64_t, sizeof(Options) / sizeof(std::uint64_t)>;

}  // namespace baton::bench::collectives

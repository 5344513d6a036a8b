// What a trace says about a call. The numbers here are part of the file format (docs/trace-format.md): add to them, and
// never change one.
#pragma once

#include <cstdint>

namespace baton::trace {

// A reading of the node's trace clock. Only the trace knows how long one lasts.
using Ticks = std::uint64_t;

struct Fact {
  // Beside each, the fields that it uses. "Label" is `peer`, `context` and `tag`.
  enum Kind : std::uint8_t {
    kPost = 1,            // A send or receive has become `request`. Label and bytes, as the caller gave them.
    kSend = 2,            // An envelope has left. Label, bytes, sequence; `request` if kHasRequest.
    kReceive = 3,         // The caller has its message. Label, bytes, sequence; `request` if kHasRequest.
    kComplete = 4,        // The caller has done with `request`, which took no message.
    kProbe = 5,           // The caller has seen an envelope. Label, bytes, sequence.
    kOffer = 6,           // A receive whose buffer was offered has matched. Label, request.
    kCollective = 7,      // Context, sequence, a Pattern; `peer` is the root's rank; `bytes` go out and `tag` come in.
    kCollectiveDone = 8,  // The caller has learnt that a kNonblocking one is over. Context, sequence.
    kAccess = 9,          // One-sided. Peer, context, bytes; `request` if kHasRequest.
    kFile = 10,           // The caller has asked to read or write `bytes`; `request` if kHasRequest.
    kMove = 11,           // Timed: `bytes` of the message of `request` moved. Label, a Mover.
    kStorage = 12,        // Timed: the file system took or gave `bytes`.
    kStall = 13,          // Timed: `peer` acknowledged nothing of what was sent to it by RDMA.
  };
  enum Flag : std::uint8_t {
    kHasRequest = 1,
    kDevice = 2,      // the buffer is in GPU memory
    kRendezvous = 4,  // the envelope went ahead of the data
    kOutgoing = 8,    // data leaves this process
    kFailed = 16,     // or was cancelled; of an offer, it came too late to help
    kNonblocking = 32,
    kIncoming = 64,     // data comes to this process
    kPersistent = 128,  // each start of this collective has the same sequence
  };
  // A Pattern or a Mover lies above the flags.
  static constexpr int kDetailShift = 8;

  [[nodiscard]] bool has(Flag flag) const { return (flags & flag) != 0; }
  [[nodiscard]] std::uint64_t detail() const { return flags >> kDetailShift; }

  Kind kind{};
  std::int32_t peer = 0;  // as the recording process numbers it: in its own job, the rank; -1 for any
  std::uint64_t flags = 0;
  std::uint64_t context = 0;
  std::int64_t tag = 0;  // -1 for any
  std::uint64_t bytes = 0;
  std::uint64_t sequence = 0;  // counts the envelopes from one process to another, or a context's collectives
  std::uint64_t request = 0;   // reused once it is complete
};

enum class Pattern : std::uint8_t {
  kBarrier,
  kBroadcast,
  kGather,
  kScatter,
  kAllgather,
  kAlltoall,
  kReduce,
  kAllreduce,
  kReduceScatter,
  kScan,
  kExclusiveScan,
  kNeighbours,
};

enum class Mover : std::uint8_t {
  kDirect,   // a processor copied between the two buffers
  kStaged,   // a processor copied to or from the transport's own memory
  kDevice,   // a GPU
  kNetwork,  // an adapter
};

template <class Detail>
constexpr std::uint64_t flags_for(Detail detail) {
  return static_cast<std::uint64_t>(detail) << Fact::kDetailShift;
}

// Only the first of a communicator's four contexts carries the program's own messages.
constexpr bool is_library_context(std::uint64_t context) { return context % 4 != 0; }

}  // namespace baton::trace

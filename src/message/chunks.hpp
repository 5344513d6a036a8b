// What both sides of a rendezvous do with its claim.
#pragma once

#include <algorithm>

#include "message/progress.hpp"
#include "message/request.hpp"
#include "os/lock.hpp"
#include "transport/shm/channel.hpp"

namespace baton::message {

// What to tell the peer so that it can copy directly to or from a buffer, or 0.
inline std::uint64_t direct_address(const datatype::Buffer& buffer) {
  if (buffer.kind == memory::Kind::kDevice) return kOnDevice;
  return buffer.plain() ? reinterpret_cast<std::uint64_t>(buffer.base) : 0;
}

inline bool all_claimed(const Transfer& transfer) {
  return (transfer.claim == nullptr ? transfer.staged : transfer.claim->next.load(std::memory_order_relaxed)) >=
         transfer.total;
}

inline bool all_moved(const Transfer& transfer) {
  return transfer.staged == transfer.total ||
         (transfer.claim != nullptr &&
          transfer.staged + transfer.claim->moved.load(std::memory_order_acquire) == transfer.total);
}

// Up to `size` bytes that nobody else will move; none if none are left.
inline ByteRange claim_chunk(const Transfer& transfer, std::uint64_t size) {
  const std::uint64_t begin =
      transfer.claim == nullptr ? transfer.staged : transfer.claim->next.fetch_add(size, std::memory_order_relaxed);
  return {std::min(begin, transfer.total), std::min(begin + size, transfer.total)};
}

// Claims a chunk and copies it straight between the two buffers, letting go of the peer's lock meanwhile; the request
// cannot finish before the chunk is counted. Returns what the kernel refused to copy, which the sender must stage.
template <class Copy>
ByteRange copy_chunk(Request& request, transport::shm::Channel& channel, os::Lock& held, Copy copy) {
  constexpr std::uint64_t kLargestChunk = 512 << 10;
  Transfer& transfer = request.transfer;
  const std::uint64_t fair_share =
      channel.peer_is_waiting() ? os::round_up(transfer.total / 2 + 1, 4096) : transfer.total;
  const ByteRange range = claim_chunk(transfer, std::min(fair_share, kLargestChunk));
  if (range.empty()) return {};
  const std::uint64_t remote = transfer.remote_address + range.begin;
  transfer.copying = true;
  held.unlock();
  const bool copied = copy(remote, std::span(request.buffer.base + range.begin, range.size()));
  held.lock();
  transfer.copying = false;
  if (!copied) return range;
  transfer.claim->moved.fetch_add(range.size(), std::memory_order_release);
  channel.wake_peer();
  return {};
}

// Serves the oldest transfers until one gets somewhere. So that a poll costs the same however many there are, those
// behind the first few get a look only once in many idle rounds, which `idle_rounds` counts.
template <class Serve>
Step serve_oldest(const RequestQueue& moving, std::uint8_t& idle_rounds, Serve serve) {
  constexpr int kAlwaysServed = 8;
  constexpr std::uint8_t kIdleRoundsPerSweep = 64;
  Step overall = Step::kIdle;
  int count = 0;
  for (Request* request = moving.front(); request != nullptr; request = moving.after(*request)) {
    if (count++ == kAlwaysServed && idle_rounds < kIdleRoundsPerSweep) {
      ++idle_rounds;
      return Step::kPolling;
    }
    overall = std::max(overall, request->transfer.copying ? Step::kPolling : serve(*request));
    if (overall == Step::kProgressed) {
      if (count <= kAlwaysServed) idle_rounds = 0;
      return overall;
    }
  }
  idle_rounds = 0;
  return overall;
}

}  // namespace baton::message

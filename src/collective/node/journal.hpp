// Each process notes its latest calls in shared memory. Nobody reads them until something looks wrong, so they cost a
// few stores to a warm line, and a mismatch can be explained whichever algorithms the ranks have picked.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "collective/call.hpp"
#include "message/label.hpp"
#include "os/lock.hpp"
#include "os/mapping.hpp"

namespace baton::collective {

// What all ranks must agree on.
struct Signature {
  std::uint64_t bytes = 0;
  std::int32_t root = 0;
  Pattern pattern = Pattern::kBarrier;
  Form form = Form::kBlocking;
  bool varying : 1 = false;
  bool refused : 1 = false;  // its own block did not fit, so it took no part
  // These two are not compared.
  bool by_board : 1 = false;  // it takes a turn there, which shows whether others that do so agree
  bool reported : 1 = false;  // the process has been told that others disagree

  [[nodiscard]] bool same_kind_as(const Signature& other) const {
    return pattern == other.pattern && form == other.form && varying == other.varying;
  }
  bool operator==(const Signature& other) const {
    return same_kind_as(other) && root == other.root && bytes == other.bytes && refused == other.refused;
  }
};

// Lies in zero-filled shared memory. Only its process writes it.
class Journal {
 public:
  struct alignas(os::kCacheLine) Entry {
    message::Context context;
    std::uint64_t number;  // among its team's calls, from 1
    Signature signature;
    Name name;
  };

  [[gnu::always_inline]] void note(message::Context context, std::uint64_t number, const Signature& signature,
                                   const Name& name) {
    const os::Guard guard(lock_);
    const std::uint64_t length = length_.load(std::memory_order_relaxed);
    fence(std::memory_order_release);  // a reader that sees the new entry also sees the length that makes the old one
                                       // stale
    lines_[length % kLines] = {context, number, signature, name};
    length_.store(length + 1, std::memory_order_release);
  }

  // Those of a team's calls that are numbered above `after` and still on record, the latest first. Other
  // processes read without a lock, and drop entries that were overwritten meanwhile.
  [[nodiscard]] std::vector<Entry> read(message::Context context, std::uint64_t after) const;
  [[nodiscard]] std::vector<Entry> read_own(message::Context context, std::uint64_t after) {
    const os::Guard guard(lock_);
    return read(context, after);
  }
  void mark_reported(message::Context context, std::uint64_t number);

 private:
  static constexpr std::uint64_t kLines = 128;

  // ThreadSanitizer does not support fences, and cannot see these races anyway: each process has its own mapping.
  static void fence([[maybe_unused]] std::memory_order order) {
#ifndef __SANITIZE_THREAD__
    std::atomic_thread_fence(order);
#endif
  }

  os::Lock lock_;
  std::atomic<std::uint64_t> length_;
  std::array<Entry, kLines> lines_;
};

}  // namespace baton::collective

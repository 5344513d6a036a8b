// Each process notes its latest calls in shared memory. Nobody reads them until something looks wrong, so they cost a
// few stores to a warm line, and a mismatch can be explained whichever algorithms the ranks have picked.
#pragma once

#include <array>
#include <atomic>
#include <bit>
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
  bool varying = false;
  bool unused = false;  // leaves no padding, whose bytes would be indeterminate

  friend bool operator==(const Signature&, const Signature&) = default;
};

// Lies in zero-filled shared memory. Only its process writes it.
class Journal {
 public:
  struct Entry {
    std::uint64_t number;  // among its team's calls, from 1
    Signature signature;
    Name name;
    bool reported;  // the process has been told that others disagree
  };

  void note(message::Context context, std::uint64_t number, const Signature& signature, const Name& name) {
    const os::Guard guard(lock_);
    const std::uint64_t length = length_.load(std::memory_order_relaxed);
    Line& line = lines_[length % kLines];
    // Every store releases, so a reader that sees one of them also sees the length that makes the old entry stale.
    line.context.store(context, std::memory_order_release);
    line.number.store(number, std::memory_order_release);
    store_words(line.signature, signature);
    store_words(line.name, name);
    length_.store(length + 1, std::memory_order_release);
  }

  // Those of a team's calls that are numbered above `after` and still on record, the latest first.
  [[nodiscard]] std::vector<Entry> read(message::Context context, std::uint64_t after) const;
  void mark_reported(message::Context context, std::uint64_t number);

 private:
  static constexpr std::uint64_t kLines = 128;
  static constexpr std::uint64_t kReported = std::uint64_t{1} << 63;

  template <class Value>
  using Words = std::array<std::atomic<std::uint64_t>, sizeof(Value) / sizeof(std::uint64_t)>;

  struct alignas(os::kCacheLine) Line {
    std::atomic<message::Context> context;
    std::atomic<std::uint64_t> number;  // and kReported
    Words<Signature> signature;
    Words<Name> name;
  };

  template <class Value>
  static void store_words(Words<Value>& words, const Value& value) {
    const auto plain = std::bit_cast<std::array<std::uint64_t, sizeof(Value) / sizeof(std::uint64_t)>>(value);
#pragma GCC unroll 4
    for (std::size_t i = 0; i < plain.size(); ++i) words[i].store(plain[i], std::memory_order_release);
  }
  template <class Value>
  static Value load_words(const Words<Value>& words);

  os::Lock lock_;
  std::atomic<std::uint64_t> length_;
  std::array<Line, kLines> lines_;
};

}  // namespace baton::collective

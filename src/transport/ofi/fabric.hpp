#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "memory/region.hpp"
#include "os/clock.hpp"

struct fid_mr;

namespace baton::transport::ofi {

// The start of whatever is handed to the provider, which may scribble on it until the completion.
struct Operation {
  enum class Kind : std::uint8_t { kReceive, kSend, kCopy };

  std::array<void*, 8> scratch{};
  Kind kind = Kind::kReceive;
  int peer = 0;
  os::Nanoseconds not_before = 0;  // on a SlowWire, once it is booked
};

struct Completion {
  Operation* operation;  // null if the provider cannot say what failed
  std::size_t bytes;     // of a receive
  int error;             // for error_text(), or 0
};

// What a peer needs in order to reach registered memory.
struct RemoteBuffer {
  std::uint64_t address = 0;  // 0 if there is none
  std::uint64_t key = 0;
};

// What peers may do to registered memory.
enum class Access : std::uint8_t { kNone, kRead, kWrite };

// One reliable endpoint of libfabric, with its domain and queue. This hides how providers differ, and adds nothing. One
// thread at a time uses it and what it has registered.
class Fabric {
 public:
  using Address = std::uint64_t;

  struct Unregister {
    void operator()(fid_mr* region) const;
  };
  struct Registered {
    std::unique_ptr<fid_mr, Unregister> region;  // null if the provider refused
    void* descriptor = nullptr;
    RemoteBuffer remote;
  };

  Fabric(int ranks, std::size_t largest_message, bool one_machine);
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;
  ~Fabric();
  // Call before freeing buffers that the provider still has: it may complete operations as it closes.
  void close();
  // Whether it refuses to close while any memory is registered.
  [[nodiscard]] bool binds_memory() const;

  [[nodiscard]] std::string provider() const;
  [[nodiscard]] std::string device() const;
  [[nodiscard]] std::vector<std::byte> name() const;
  Address resolve(std::span<const std::byte> name);
  [[nodiscard]] std::string error_text(int error) const;

  // The allocator's device memory is refused unless its route has been proved.
  Registered register_memory(memory::Region region, Access access);
  Registered register_unproved(memory::Region region, Access access);
  [[nodiscard]] bool takes_dma_buf() const;

  // These six return 0, kAgain, or an error.
  static constexpr int kAgain = -1;
  int receive(std::span<std::byte> to, void* descriptor, Operation& operation);
  int send(Address peer, std::span<const std::byte> from, void* descriptor, Operation& operation);
  // Takes a copy of at most largest_injected() bytes, and has no completion.
  int inject(Address peer, std::span<const std::byte> from);
  // Writes no bytes, to no address, and has no completion. Only verbs allows it; there it takes the peer's queue pair.
  int write_nothing(Address peer);
  // `offset` counts from the start of the remote buffer. A write completes once the peer's processor can see it.
  int read(Address peer, RemoteBuffer from, std::size_t offset, std::span<std::byte> to, void* descriptor,
           Operation& operation);
  int write(Address peer, RemoteBuffer to, std::size_t offset, std::span<std::byte> from, void* descriptor,
            Operation& operation);
  [[nodiscard]] std::size_t largest_injected() const;
  [[nodiscard]] std::size_t largest_copy() const;

  // Makes progress. The result is valid until the next call.
  std::span<const Completion> poll();
  // A descriptor that becomes readable when it is time to poll, or -1 if the provider has none. Nothing if it is time.
  std::optional<int> prepare_to_sleep();

 private:
  struct Objects;

  std::unique_ptr<Objects> objects_;
  std::array<Completion, 32> completions_{};
};

}  // namespace baton::transport::ofi

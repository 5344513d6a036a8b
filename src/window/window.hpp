#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "collective/call.hpp"
#include "communicator/communicator.hpp"
#include "os/sanitizer.hpp"
#include "window/hatch.hpp"
#include "window/locks.hpp"
#include "window/server.hpp"
#include "window/target.hpp"
#include "window/updates.hpp"

namespace baton::window {

// What all the windows of a process have in common. It must outlive them.
struct Services {
  explicit Services(message::Engine& engine) : memory(engine), hatch(engine, memory), server(engine) {}

  // A thread that serves an origin and the program's threads are ordered by way of that origin. Both call this.
  void note_synchronisation() { os::note_order_through_peers(&memory); }

  SharedMemory memory;
  HatchKeeper hatch;
  Server server;
};

enum class Flavor : std::uint8_t { kCreated, kAllocated, kShared, kDynamic };

// What one rank asks of a new window.
struct Blueprint {
  collective::Name call;
  Flavor flavor;
  std::byte* base = nullptr;  // of a created window
  std::size_t size = 0;
  std::int64_t unit = 1;
  std::size_t alignment = 1;  // of memory that the window allocates
  bool contiguous = true;     // of a shared window: each rank's memory follows that of the rank before
};

// An array of items in a target's window.
struct Location {
  int rank;
  std::int64_t displacement;  // in the target's units
  std::size_t count;
  const datatype::Layout& layout;
};

// Memory that the ranks of a group let each other read and write, as one of them sees it. Ranks passed to it are valid.
// Any thread may call any function. Mistakes are thrown as Misuse.
class Window {
 public:
  // Collective over `parent`, which has one group.
  Window(Services& services, communicator::Communicator& parent, const Blueprint& blueprint);
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window();
  // Collective. After it, no rank touches this one's memory.
  void close();
  // Throws unless close() may be called.
  void require_no_epoch() const;

  [[nodiscard]] Flavor flavor() const { return flavor_; }
  [[nodiscard]] const communicator::Group& group() const { return comm_.local(); }
  [[nodiscard]] message::Context context() const { return comm_.context(); }
  [[nodiscard]] std::byte* base() const { return reinterpret_cast<std::byte*>(own_seat_->exposure.region.address); }

  struct Mapped {
    std::span<std::byte> memory;  // empty if this process cannot load and store it
    std::int64_t unit;
  };
  Mapped mapped(int rank);
  // The lowest rank that exposes any memory, or else 0.
  [[nodiscard]] int first_with_memory() const;

  void attach(std::byte* base, std::size_t size);
  void detach(const std::byte* base);

  // ---- Accesses

  // `operand` and `result` fit the location as Access says. The result is null if they are free already.
  os::Ref<Errand> access(Action action, const Buffer& operand, const Buffer& result, const Location& location);

  // The same for the shortest paths: contiguous host memory at a target that is mapped and has been touched before.
  // They do nothing, and say so, in any other case, mistakes included.
  [[nodiscard, gnu::always_inline]] std::byte* try_locate(int rank, std::int64_t displacement,
                                                          std::size_t bytes) const {
    const Reach* reach = targets_.reach(rank);
    return reach != nullptr ? try_locate(*reach, displacement, bytes) : nullptr;
  }
  [[gnu::always_inline]] bool try_update_word(Action action, int rank, std::int64_t displacement, std::size_t size,
                                              Operands operands) const {
    const Reach* reach = targets_.reach(rank);
    std::byte* address = reach != nullptr ? try_locate(*reach, displacement, size) : nullptr;
    if (address == nullptr || !is_word(address, size)) return false;
    AtomicsPermit permit(*own_seat_, *reach->seat);
    if (!permit.try_lock()) return false;
    update_word(action, address, size, operands);
    permit.unlock();
    return true;
  }

  // ---- Epochs. `checked` is false where the program promises that the other side has no need to be asked.

  void fence(bool ends_epoch, bool begins_epoch);

  void post(const communicator::Group& origins, bool checked);
  void start(const communicator::Group& targets, bool checked);
  void complete();
  // Whether the epoch that post() began has ended. With `wait`, it has.
  bool end_exposure(bool wait);

  void lock(int rank, LockMode mode, bool checked);
  void unlock(int rank);
  void lock_all(bool checked);
  void unlock_all();

  enum class Completion : std::uint8_t { kAtOrigin, kAtTarget };
  // With no rank, for all of them.
  void flush(std::optional<int> rank, Completion completion);
  // The same if there is nothing to wait for, and the call is right. Otherwise it does nothing.
  [[gnu::always_inline]] bool try_flush(int rank, Completion completion) {
    const Target* target = targets_.find(rank);
    if (target == nullptr || !is_passive(*target) || target->served || !try_skip_progress()) return false;
    order_memory(completion);
    return true;
  }
  // Gets through shared memory are plain loads and puts plain stores, so completing them is a fence.
  static void order_memory(Completion completion = Completion::kAtTarget) {
    completion == Completion::kAtTarget ? std::atomic_thread_fence(std::memory_order_seq_cst)
                                        : std::atomic_thread_fence(std::memory_order_acquire);
  }
  // Orders this process's own loads and stores.
  void sync() {
    order_memory();
    services_.note_synchronisation();
    make_progress_now_and_then();
  }
  // For calls that finish at once. A program may spin on them while a peer needs its progress, or its core.
  void make_progress_now_and_then();

  // ---- For the Server

  void land_for_origin(Access& access);
  void access_for_origin(const Access& access);
  [[nodiscard]] Lock lock_for_origin(LockMode mode) const { return {locks_, *own_seat_, mode}; }
  [[nodiscard]] Services& services() const { return services_; }

 private:
  // The access epoch. The last two permit accesses to every rank.
  enum class Epoch : std::uint8_t { kNone, kStarted, kLocks, kFence, kLockAll };
  enum class Path : std::uint8_t { kMapped, kAttached, kServed };
  struct Landing {
    Path path;
    View view{};                // keeps a region of a dynamic window mapped
    bool many_regions = false;  // other accesses to the same bytes may take another path
  };
  struct Introduction;

  [[nodiscard]] message::Engine& engine() const { return comm_.engine(); }
  [[nodiscard]] bool is_open(const Target& target) const {
    return epoch_ >= Epoch::kFence || target.hold >= Hold::kPosted;
  }
  [[nodiscard]] bool is_passive(const Target& target) const {
    return epoch_ == Epoch::kLockAll || target.hold >= Hold::kShared;
  }
  [[nodiscard, gnu::always_inline]] std::byte* try_locate(const Reach& reach, std::int64_t displacement,
                                                          std::size_t bytes) const {
    std::uint64_t offset = 0;
    std::uint64_t end = 0;
    if (reach.mapped == nullptr || !is_open(*reach.target) ||
        __builtin_mul_overflow(static_cast<std::uint64_t>(displacement), reach.unit, &offset) ||
        __builtin_add_overflow(offset, bytes, &end) || end > reach.size) [[unlikely]] {
      return nullptr;
    }
    return reach.mapped + offset;
  }
  [[gnu::always_inline]] bool try_skip_progress() {
    const std::uint32_t left = calls_before_progress_;
    if (left == 0) return false;
    calls_before_progress_ = left - 1;
    return true;
  }

  // window.cpp
  std::optional<std::size_t> offset_in_common_block(communicator::Communicator& parent, Blueprint& blueprint) const;
  Introduction prepare(const Blueprint& blueprint);
  void take_seat(const Place& hall, const Exposure& exposure);
  // Null for a rank of another node.
  [[nodiscard]] Seat* seat_of(int rank) const;
  [[nodiscard]] bool attach_works(communicator::Communicator& parent, const collective::Name& call) const;
  [[nodiscard]] Region describe(std::byte* base, std::size_t size) const;
  void make_reachable(const Region& region);
  void stop_serving();
  [[nodiscard]] const Exposure& exposure_of(int rank) const {
    return spans_nodes_ ? exposures_[rank] : seats_[rank].exposure;
  }
  Target& target(int rank) {
    Target* found = targets_.find(rank);
    return found != nullptr ? *found : meet(rank);
  }
  Target& meet(int rank);

  // window_access.cpp
  Landing land(Target& target, Access& access);
  Landing land_in_regions(Target& target, Access& access);
  Path land_in(const Target& target, const Region& region, std::byte* mapped, Buffer& bytes) const;

  // window_epochs.cpp
  void require_access(Target& target);
  void begin(Epoch epoch);
  [[noreturn]] void refuse_in_epoch() const;
  [[nodiscard]] std::vector<int> ranks_of(const communicator::Group& members) const;
  void signal(int rank, std::int32_t tag);
  message::Request* expect_signal(int rank, std::int32_t tag);
  void complete_all(Completion completion);
  bool try_lock_nodes();
  void unlock_nodes(std::span<const int> hosts);

  Targets targets_;
  os::Relaxed<Epoch> epoch_;
  os::Relaxed<bool> uses_couriers_;
  Seat* own_seat_ = nullptr;

  Services& services_;
  communicator::Communicator comm_;
  Flavor flavor_;
  // The ranks that share memory with this one, itself included, in order. They have a Hall, which the first of them
  // hosts. The others are reached by messages. It is emptied once seats_ can say the same.
  std::vector<int> neighbours_;
  bool spans_nodes_;
  bool attach_works_ = false;
  std::atomic<bool> opened_hatch_{false};
  View memory_;  // what the window allocated
  View hall_;
  std::span<Seat> seats_;
  Locks locks_;
  std::vector<Exposure> exposures_;  // by rank, if spans_nodes_
  std::vector<int> other_hosts_;     // the first rank of each other node
  AttachedRegions attached_;

  mutable std::mutex meeting_;  // for targets_.add() and all()

  os::Lock epoch_lock_;  // for changes of epoch_ and of holds, and for the rest
  int locks_held_ = 0;
  bool all_checked_ = false;  // lock_all() took a lock
  std::vector<Target*> started_;
  std::optional<std::vector<message::Request*>> completions_;  // the receives that end the exposure epoch

  alignas(os::kCacheLine) os::Relaxed<std::uint32_t> calls_before_progress_;
};

}  // namespace baton::window

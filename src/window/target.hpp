// What a rank knows of each rank of a window that it has touched.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <forward_list>
#include <memory>
#include <vector>

#include "os/relaxed.hpp"
#include "window/courier.hpp"
#include "window/regions.hpp"

namespace baton::window {

// What the origin's own synchronisation calls have earned it at one target.
enum class Hold : std::uint8_t {
  kNone,
  kLocking,
  kStarted,  // the target may not have posted yet
  // The rest permit accesses, and those after the first are passive.
  kPosted,
  kShared,
  kExclusive,
  kUnchecked,  // the program has promised that no lock conflicts, so none was taken
};

// A thread that sees a Hold also sees what the target did before granting it.
class SharedHold {
 public:
  operator Hold() const { return value_.load(std::memory_order_acquire); }  // NOLINT(google-explicit-constructor)
  SharedHold& operator=(Hold hold) {
    value_.store(hold, std::memory_order_release);
    return *this;
  }

 private:
  std::atomic<Hold> value_{};
};

struct Target;

// What the shortest paths need of a Target. It never changes.
struct Reach {
  std::byte* mapped = nullptr;
  std::uint64_t unit = 0;
  std::uint64_t size = 0;
  Seat* seat = nullptr;
  Target* target = nullptr;
};

struct Target {
  Target(message::Engine& engine, message::Context window, message::PeerId process, int its_rank)
      : rank(its_rank), courier(engine, window, process, its_rank) {}

  int rank;
  SharedHold hold;
  os::Relaxed<bool> served;     // its courier has carried an access
  std::byte* mapped = nullptr;  // its window, if that is host memory that this process can load and store
  Seat* seat = nullptr;         // null if the two share no memory
  Exposure exposure;
  Reach reach;  // set by Targets::add()

  View view;
  View hatch;
  message::Request* post = nullptr;  // the receive of its post, while an epoch that needs one is open
  RegionFinder regions;
  Courier courier;
};

// Targets by rank: a hash table that is at most half full. Lookups take no lock, and callers of add() exclude each
// other. Tables that it has outgrown are kept for readers still looking at them, which at most doubles its memory.
class Targets {
 public:
  Targets() {
    for (int residue = 0; residue < kNear; ++residue) near_[residue].rank = residue + 1;
    grow(kFirstSize);
  }

  // Null for any number that is not the rank of a Target.
  [[nodiscard, gnu::always_inline]] Target* find(int rank) const {
    const Reach* found = reach(rank);
    return found != nullptr ? found->target : nullptr;
  }
  [[nodiscard, gnu::always_inline]] const Reach* reach(int rank) const {
    const Near& near = near_[static_cast<unsigned>(rank) % kNear];
    if (__builtin_expect(near.rank.load(std::memory_order_acquire) == rank, 1)) return &near.reach;
    const Table& table = *current_.load(std::memory_order_acquire);
    std::size_t at = static_cast<unsigned>(rank);
    Target* target = table.slot(at).load(std::memory_order_acquire);
    while (__builtin_expect(target != nullptr && target->rank != rank, 0)) {
      target = table.slot(++at).load(std::memory_order_acquire);
    }
    return target != nullptr ? &target->reach : nullptr;
  }

  Target& add(std::unique_ptr<Target> target) {
    if (const std::size_t size = tables_.front().mask + 1; 2 * (all_.size() + 1) > size) grow(2 * size);
    Target& added = *all_.emplace_back(std::move(target));
    const auto unit = static_cast<std::uint64_t>(added.exposure.unit);
    added.reach = {added.mapped, unit, added.exposure.region.size, added.seat, &added};
    insert(added);
    if (Near& near = near_[added.rank % kNear]; near.reach.target == nullptr) {
      near.reach = added.reach;
      near.rank.store(added.rank, std::memory_order_release);
    }
    return added;
  }

  // For callers that exclude add().
  [[nodiscard]] const std::vector<std::unique_ptr<Target>>& all() const { return all_; }

 private:
  struct Table {
    explicit Table(std::size_t size) : mask(size - 1), slots(std::make_unique<std::atomic<Target*>[]>(size)) {}
    [[nodiscard]] std::atomic<Target*>& slot(std::size_t at) const { return slots[at & mask]; }

    std::size_t mask;
    std::unique_ptr<std::atomic<Target*>[]> slots;
  };
  struct alignas(os::kCacheLine) Near {
    std::atomic<int> rank;  // of another residue while it is empty
    Reach reach;
  };
  static constexpr std::size_t kFirstSize = 8;
  static constexpr int kNear = 16;

  void insert(Target& target) {
    const Table& table = tables_.front();
    std::size_t at = target.rank;
    while (table.slot(at).load(std::memory_order_relaxed) != nullptr) ++at;
    table.slot(at).store(&target, std::memory_order_release);
  }
  void grow(std::size_t size) {
    tables_.emplace_front(size);
    for (const auto& target : all_) insert(*target);
    current_.store(&tables_.front(), std::memory_order_release);
  }

  // The first Target of each residue. A flush waits for the address of a put, and this gives it three loads sooner.
  std::array<Near, kNear> near_;
  std::atomic<const Table*> current_{nullptr};
  std::forward_list<Table> tables_;
  std::vector<std::unique_ptr<Target>> all_;
};

}  // namespace baton::window

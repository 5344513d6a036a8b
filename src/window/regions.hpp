// The regions of a dynamic window: their owner's side, and an origin's.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>

#include "window/seat.hpp"

namespace baton::window {

// Keeps a rank's own RegionList. Thread-safe.
class AttachedRegions {
 public:
  explicit AttachedRegions(SharedMemory& memory) : memory_(memory) {}

  void add(RegionList& list, const Region& region);
  void remove(RegionList& list, std::uint64_t address);

 private:
  // The list's lock is for these too.
  SharedMemory& memory_;
  View array_;
  std::size_t capacity_ = 0;
  std::multiset<std::uint64_t> empty_;  // the addresses of regions with no bytes, which only remove() cares about
};

// Looks up addresses in one rank's RegionList. Thread-safe.
class RegionFinder {
 public:
  struct Found {
    Region region;
    View view;  // of its start, if it is shared memory
  };

  std::optional<Found> find(SharedMemory& memory, RegionList& list, std::uint64_t address);

 private:
  static constexpr std::size_t kMostViews = 64;

  View map(SharedMemory& memory, Place place);

  std::mutex mutex_;
  // Valid while the list's count of removals stays the same.
  Found latest_;
  std::uint64_t removals_ = 0;
  // Keeps ranges mapped between accesses. Keyed by their offsets, and emptied when it holds kMostViews.
  std::unordered_map<std::uint64_t, View> views_;
};

}  // namespace baton::window

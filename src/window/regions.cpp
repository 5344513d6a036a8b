#include "window/regions.hpp"

#include <algorithm>
#include <memory>
#include <span>

#include "window/access.hpp"

namespace baton::window {
namespace {

std::span<Region> regions_in(const View& array, const RegionList& list) {
  return {reinterpret_cast<Region*>(array.get()), list.count};
}

// The region that holds the address, or else the first one above it.
auto first_ending_after(std::span<Region> regions, std::uint64_t address) {
  return std::ranges::upper_bound(regions, address, {}, &Region::end);
}

}  // namespace

void AttachedRegions::add(RegionList& list, const Region& region) {
  const std::lock_guard hold(list.lock);
  if (region.size == 0) {
    empty_.insert(region.address);
    return;
  }
  if (list.count == capacity_) {
    const std::size_t capacity = std::max<std::size_t>(8, 2 * capacity_);
    View larger = memory_.allocate(capacity * sizeof(Region));
    std::ranges::copy(regions_in(array_, list), reinterpret_cast<Region*>(larger.get()));
    array_ = std::move(larger);
    capacity_ = capacity;
    list.place = memory_.place_of(array_.get(), capacity * sizeof(Region));
  }
  const std::span<Region> regions = regions_in(array_, list);
  const auto next = first_ending_after(regions, region.address);
  if (next != regions.end() && next->address < region.end()) {
    refuse(Mistake::kAttach, "the {} bytes at {:#x} overlap the {} bytes that are attached at {:#x}", region.size,
           region.address, next->size, next->address);
  }
  Region* const gap = std::to_address(next);
  Region* const end = regions.data() + regions.size();
  std::copy_backward(gap, end, end + 1);
  *gap = region;
  ++list.count;
}

void AttachedRegions::remove(RegionList& list, std::uint64_t address) {
  const std::lock_guard hold(list.lock);
  if (empty_.extract(address)) return;
  const std::span<Region> regions = regions_in(array_, list);
  const auto found = first_ending_after(regions, address);
  if (found == regions.end() || found->address != address) {
    refuse(Mistake::kAttach, "base is {:#x}, but no region that is attached to the window starts there", address);
  }
  std::copy(found + 1, regions.end(), found);
  --list.count;
  list.removals.fetch_add(1);
}

std::optional<RegionFinder::Found> RegionFinder::find(SharedMemory& memory, RegionList& list, std::uint64_t address) {
  const std::lock_guard lock(mutex_);
  if (address - latest_.region.address < latest_.region.size && list.removals.load() == removals_) return latest_;
  const std::lock_guard hold(list.lock);
  const View array = map(memory, list.place);
  const std::span<Region> regions = regions_in(array, list);
  const auto found = first_ending_after(regions, address);
  if (found == regions.end() || found->address > address) return std::nullopt;
  latest_ = {*found, map(memory, found->place)};
  removals_ = list.removals.load();
  return latest_;
}

View RegionFinder::map(SharedMemory& memory, Place place) {
  if (!place) return {};
  if (views_.size() == kMostViews) views_.clear();
  View& start = views_[place.range.offset];
  if (!start) start = memory.map({place.range, 0});
  return {start, start.get() + place.offset};
}

}  // namespace baton::window

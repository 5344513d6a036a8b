#include "window/shared_memory.hpp"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>

#include "message/engine.hpp"

namespace baton::window {
namespace {

using transport::shm::kApart;

constexpr std::size_t kArenaSize = 32 << 20;
// Anything larger has an area of its own, and so goes back to the system as soon as it is freed.
constexpr std::size_t kLargestInArena = 4 << 20;
constexpr std::size_t kPage = 4096;

// Shared memory is sparse, so the kernel would grant any size, and kill the process later.
void require_room(std::size_t size, std::size_t alignment) {
  struct sysinfo machine {};
  sysinfo(&machine);
  const std::size_t most = (machine.totalram + machine.totalswap) * machine.mem_unit;
  if (size > most) fail(Cause::kNoMemory, "size is {}, but the machine has {} bytes of memory", size, most);
  if (alignment > most) fail(Cause::kNoMemory, "memory cannot be aligned to {} bytes", alignment);
}

std::byte* aligned(std::byte* address, std::size_t alignment) {
  return address + -reinterpret_cast<std::uintptr_t>(address) % alignment;
}

}  // namespace

struct SharedMemory::Area {
  os::Mapping mapping;
  transport::shm::SharedRange range;
  bool owned;
};

View SharedMemory::allocate(std::size_t size, std::size_t alignment) {
  alignment = std::max(alignment, size >= kPage ? kPage : kApart);
  if (size > kLargestInArena || alignment > kLargestInArena) {
    require_room(size, alignment);
    const transport::shm::SharedRange range = engine_.allocate_shared(size + (alignment > kPage ? alignment : 0));
    const std::shared_ptr<Area> area = map_area(range, true);
    madvise(area->mapping.data(), range.size, MADV_HUGEPAGE);
    return {area, aligned(area->mapping.data(), alignment)};
  }

  size = os::round_up(std::max<std::size_t>(size, 1), kApart);
  std::unique_lock lock(mutex_);
  std::optional<memory::FreeList::Range> block = gaps_.take(size, alignment);
  if (!block) {
    lock.unlock();
    const std::shared_ptr<Area> arena = map_area(engine_.allocate_shared(kArenaSize), true);
    lock.lock();
    arenas_.emplace(arena.get(), arena);
    gaps_.add({reinterpret_cast<std::uintptr_t>(arena->mapping.data()), kArenaSize, arena.get()});
    block = gaps_.take(size, alignment);
  }
  lock.unlock();
  return {reinterpret_cast<std::byte*>(block->start),
          [this, taken = *block](std::byte* /*start*/) { free_block(taken); }};
}

void SharedMemory::free_block(memory::FreeList::Range block) {
  std::shared_ptr<Area> emptied;
  const std::lock_guard lock(mutex_);
  const memory::FreeList::Range gap = gaps_.add(block);
  if (gap.size != kArenaSize || arenas_.size() == 1) return;
  gaps_.remove(gap);
  emptied = std::move(arenas_.extract(gap.arena).mapped());
}

Place SharedMemory::place_of(const void* address, std::size_t size) const {
  const auto* start = static_cast<const std::byte*>(address);
  const std::lock_guard lock(mutex_);
  const auto next = areas_by_address_.upper_bound(start);
  if (next == areas_by_address_.begin()) return {};
  const Area& area = *std::prev(next)->second;
  const auto offset = static_cast<std::uint64_t>(start - area.mapping.data());
  return offset <= area.range.size && size <= area.range.size - offset ? Place{area.range, offset} : Place{};
}

View SharedMemory::map(Place place) {
  std::shared_ptr<Area> area;
  {
    const std::lock_guard lock(mutex_);
    const auto found = areas_by_offset_.find(place.range.offset);
    if (found != areas_by_offset_.end()) area = found->second.lock();
  }
  if (!area) area = map_area(place.range, false);
  return {area, area->mapping.data() + place.offset};
}

std::shared_ptr<SharedMemory::Area> SharedMemory::map_area(transport::shm::SharedRange range, bool owned) {
  std::shared_ptr<Area> area(new Area{engine_.map_shared(engine_.self(), range), range, owned},
                             [this](Area* unused) { drop_area(unused); });
  const std::lock_guard lock(mutex_);
  areas_by_address_[area->mapping.data()] = area.get();
  areas_by_offset_[range.offset] = area;
  return area;
}

void SharedMemory::drop_area(Area* area) {
  const std::unique_ptr<Area> dropped(area);
  if (area->owned) engine_.free_shared(area->range);
  const std::lock_guard lock(mutex_);
  areas_by_address_.erase(area->mapping.data());
  // Another thread may have mapped the range again meanwhile.
  const auto listed = areas_by_offset_.find(area->range.offset);
  if (listed != areas_by_offset_.end() && listed->second.expired()) areas_by_offset_.erase(listed);
}

// The child inherits no os::Mapping. Should one of these fail, it has a hole there.
void SharedMemory::after_fork_in_child() {
  for (const auto& [address, area] : areas_by_address_) {
    area->owned = false;
    static_cast<void>(mmap(area->mapping.data(), area->range.size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, engine_.shared_file().get(),
                           static_cast<off_t>(area->range.offset)));
  }
  mutex_.unlock();
}

}  // namespace baton::window

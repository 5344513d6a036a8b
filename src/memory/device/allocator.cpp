#include "memory/device/allocator.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <map>
#include <mutex>

#include "memory/free_list.hpp"
#include "os/error.hpp"
#include "os/mapping.hpp"

namespace baton::memory::device {
namespace {

// Beyond any address space, and small enough for sums of two.
constexpr std::size_t kMostBytes = std::size_t{1} << 56;

constinit std::atomic<bool> any_arena{false};

std::uintptr_t number_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

class Allocator {
 public:
  static Allocator& instance() {
    static auto& allocator = *new Allocator;  // never destroyed: programs free memory in their own destructors
    return allocator;
  }

  Block allocate_whole(const Origin& origin, std::size_t size, std::size_t alignment) {
    // The program's dma-buf is used from its first byte. CUDA aligns to less than a page.
    const bool imported = origin.source == Source::kDmaBuf;
    if (imported && alignment > page_size()) {
      fail(Cause::kArgument, "a dma-buf is aligned to {} bytes, not {}", page_size(), alignment);
    }
    const auto arena = std::make_shared<const Arena>(open_arena(origin, size + (imported ? 0 : alignment)));
    {
      const std::lock_guard lock(mutex_);
      list(arena);
    }
    return {reinterpret_cast<std::byte*>(os::round_up(number_of(arena->region.data), alignment)),
            [this, arena](std::byte* /*block*/) {
              const std::lock_guard lock(mutex_);
              arenas_.erase(number_of(arena->region.data));
            }};
  }

  Block allocate_part(const Origin& origin, std::size_t size, std::size_t alignment) {
    std::unique_lock lock(mutex_);
    FreeList& gaps = gaps_[origin.name()];
    std::optional<FreeList::Range> taken = gaps.take(size, alignment);
    if (!taken) taken = grow(origin, gaps, size, alignment);
    lock.unlock();
    return {reinterpret_cast<std::byte*>(taken->start),
            [this, &gaps, range = *taken](std::byte* /*block*/) { free_part(gaps, range); }};
  }

  std::shared_ptr<const Arena> find(std::uintptr_t address) {
    const std::lock_guard lock(mutex_);
    const auto next = arenas_.upper_bound(address);
    if (next == arenas_.begin()) return nullptr;
    const auto& [start, arena] = *std::prev(next);
    return address - start < arena->region.size ? arena : nullptr;
  }

 private:
  void list(const std::shared_ptr<const Arena>& arena) {
    arenas_.emplace(number_of(arena->region.data), arena);
    any_arena.store(true, std::memory_order_relaxed);  // whoever learns of a block has synchronised with this thread
  }

  FreeList::Range grow(const Origin& origin, FreeList& gaps, std::size_t size, std::size_t alignment) {
    const auto arena =
        std::make_shared<const Arena>(open_arena(origin, size + alignment - std::min(alignment, page_size())));
    const FreeList::Range all{number_of(arena->region.data), arena->region.size, arena.get()};
    const bool in_use = arenas_.contains(all.start);  // a BAR is there only once
    if (!in_use) gaps.add(all);
    if (const auto taken = gaps.take(size, alignment)) {
      list(arena);
      return *taken;
    }
    const std::size_t largest = gaps.largest();
    if (!in_use) gaps.remove(all);
    fail(Cause::kNoMemory,
         "{} has no {} adjacent bytes at an alignment of {}: of its {}, the longest free stretch is {}", origin.name(),
         size, alignment, all.size, largest);
  }

  void free_part(FreeList& gaps, FreeList::Range range) {
    std::shared_ptr<const Arena> emptied;
    const std::lock_guard lock(mutex_);
    const FreeList::Range gap = gaps.add(range);
    if (gap.size != static_cast<const Arena*>(gap.arena)->region.size) return;
    gaps.remove(gap);
    emptied = std::move(arenas_.extract(gap.start).mapped());
  }

  std::mutex mutex_;
  std::map<std::uintptr_t, std::shared_ptr<const Arena>> arenas_;  // by start; those that have a block
  std::map<std::string, FreeList> gaps_;                           // by origin
};

}  // namespace

Block allocate(const Origin& origin, std::size_t size, std::size_t alignment) {
  if (!std::has_single_bit(alignment))
    fail(Cause::kArgument, "the alignment is {}, but must be a power of two", alignment);
  if (size > kMostBytes || alignment > kMostBytes) {
    fail(Cause::kNoMemory, "no memory has {} bytes at an alignment of {}", size, alignment);
  }
  const std::size_t unit = size >= page_size() ? page_size() : os::kCacheLine;
  size = os::round_up(std::max<std::size_t>(size, 1), unit);
  alignment = std::max(alignment, unit);
  const Origin resolved = resolve(origin);
  return is_indivisible(resolved) ? Allocator::instance().allocate_whole(resolved, size, alignment)
                                  : Allocator::instance().allocate_part(resolved, size, alignment);
}

Block spare_beside(const Arena& arena, std::size_t size) {
  if (is_indivisible(arena.origin)) return nullptr;  // all of the program's own dma-buf is its data
  try {
    return allocate(arena.origin, size);
  } catch (const Error&) {
    return nullptr;
  }
}

std::shared_ptr<const Arena> arena_at(const void* address) {
  return any_arena.load(std::memory_order_relaxed) ? Allocator::instance().find(number_of(address)) : nullptr;
}

std::shared_ptr<const Arena> foreign_arena_at(const void* address) {
  std::shared_ptr<const Arena> arena = arena_at(address);
  return arena && arena->origin.is_foreign() ? arena : nullptr;
}

}  // namespace baton::memory::device

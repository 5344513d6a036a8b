#include "memory/free_list.hpp"

#include <algorithm>

namespace baton::memory {

FreeList::Range FreeList::add(Range range) {
  const auto next = by_start_.find(range.start + range.size);
  if (next != by_start_.end() && next->second.arena == range.arena) {
    range.size += next->second.size;
    remove(next->second);
  }
  if (const auto after = by_start_.lower_bound(range.start); after != by_start_.begin()) {
    const Range previous = std::prev(after)->second;
    if (previous.arena == range.arena && previous.start + previous.size == range.start) {
      range = {previous.start, previous.size + range.size, range.arena};
      remove(previous);
    }
  }
  insert(range);
  return range;
}

void FreeList::insert(Range gap) {
  if (gap.size == 0) return;
  by_start_.emplace(gap.start, gap);
  by_size_.emplace(gap.size, gap.start);
}

void FreeList::remove(Range gap) {
  by_size_.erase({gap.size, gap.start});
  by_start_.erase(gap.start);
}

std::optional<FreeList::Range> FreeList::take(std::size_t size, std::size_t alignment) {
  const auto padding = [&](std::uintptr_t start) { return -start % alignment; };
  const auto fits = [&](const auto& gap) { return gap.first - size >= padding(gap.second); };
  auto found = by_size_.lower_bound({size, 0});
  if (found != by_size_.end() && !fits(*found)) {
    // Gaps that may be too crooked are searched only if none is certain to do.
    const auto certain = by_size_.lower_bound({size + alignment - 1, 0});
    found = certain != by_size_.end() ? certain : std::find_if(found, by_size_.end(), fits);
  }
  if (found == by_size_.end()) return std::nullopt;

  const Range gap = by_start_.at(found->second);
  const Range taken{gap.start + padding(gap.start), size, gap.arena};
  remove(gap);
  insert({gap.start, padding(gap.start), gap.arena});
  insert({taken.start + size, gap.size - padding(gap.start) - size, gap.arena});
  return taken;
}

}  // namespace baton::memory

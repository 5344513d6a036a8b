#include "collective/node/journal.hpp"

namespace baton::collective {

std::vector<Journal::Entry> Journal::read(message::Context context, std::uint64_t after) const {
  std::vector<Entry> entries;
  for (std::uint64_t index = length_.load(std::memory_order_acquire); index-- > 0;) {
    const Entry entry = lines_[index % kLines];
    fence(std::memory_order_acquire);
    const bool overwritten = length_.load(std::memory_order_relaxed) - index >= kLines;
    if (overwritten || (entry.context == context && entry.number <= after)) break;
    if (entry.context == context) entries.push_back(entry);
  }
  return entries;
}

void Journal::mark_reported(message::Context context, std::uint64_t number) {
  const os::Guard guard(lock_);
  for (Entry& entry : lines_) {
    if (entry.context == context && entry.number == number) entry.signature.reported = true;
  }
}

}  // namespace baton::collective

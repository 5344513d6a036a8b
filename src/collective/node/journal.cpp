#include "collective/node/journal.hpp"

namespace baton::collective {

template <class Value>
Value Journal::load_words(const Words<Value>& words) {
  std::array<std::uint64_t, sizeof(Value) / sizeof(std::uint64_t)> plain{};
  for (std::size_t i = 0; i < plain.size(); ++i) plain[i] = words[i].load(std::memory_order_acquire);
  return std::bit_cast<Value>(plain);
}

std::vector<Journal::Entry> Journal::read(message::Context context, std::uint64_t after) const {
  std::vector<Entry> entries;
  for (std::uint64_t index = length_.load(std::memory_order_acquire); index-- > 0;) {
    const Line& line = lines_[index % kLines];
    const bool wanted = line.context.load(std::memory_order_acquire) == context;
    const std::uint64_t number = line.number.load(std::memory_order_acquire);
    const Entry entry{number & ~kReported, load_words<Signature>(line.signature), load_words<Name>(line.name),
                      (number & kReported) != 0};
    const bool overwritten = length_.load(std::memory_order_acquire) - index >= kLines;
    if (overwritten || (wanted && entry.number <= after)) break;
    if (wanted) entries.push_back(entry);
  }
  return entries;
}

void Journal::mark_reported(message::Context context, std::uint64_t number) {
  const os::Guard guard(lock_);
  for (Line& line : lines_) {
    if (line.context.load(std::memory_order_relaxed) == context &&
        line.number.load(std::memory_order_relaxed) == number) {
      line.number.store(number | kReported, std::memory_order_release);
    }
  }
}

}  // namespace baton::collective

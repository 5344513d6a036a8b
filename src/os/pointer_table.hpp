#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <vector>

namespace baton::os {

// A growing array of pointers that threads read with no lock. Writers exclude each other. Arrays that it has outgrown
// are kept for readers still looking at them, which at most doubles its memory.
template <class Object>
class PointerTable {
 public:
  [[nodiscard]] std::size_t size() const { return size_.load(std::memory_order_acquire); }
  Object* operator[](std::size_t index) const {
    return entries_.load(std::memory_order_acquire)[index].load(std::memory_order_acquire);
  }

  void set(std::size_t index, Object* object) { arrays_.back()[index].store(object, std::memory_order_release); }

  void push_back(Object* object) {
    const std::size_t count = size();
    if (arrays_.empty() || count == arrays_.back().size()) {
      auto& larger = arrays_.emplace_back(std::max<std::size_t>(16, 2 * count));
      for (std::size_t index = 0; index < count; ++index)
        larger[index].store((*this)[index], std::memory_order_relaxed);
      entries_.store(larger.data(), std::memory_order_release);
    }
    set(count, object);
    size_.store(count + 1, std::memory_order_release);
  }

 private:
  std::atomic<std::atomic<Object*>*> entries_{nullptr};
  std::atomic<std::size_t> size_{0};
  std::vector<std::vector<std::atomic<Object*>>> arrays_;
};

}  // namespace baton::os

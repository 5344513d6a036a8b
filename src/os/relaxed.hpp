#pragma once

#include <atomic>

namespace baton::os {

// A value that is written under a lock, and that other threads may glance at without it to see whether taking the lock
// is worth while. It orders nothing and compiles to plain loads and stores.
template <class Value>
class Relaxed {
 public:
  Relaxed(Value value = {}) : value_(value) {}  // NOLINT(google-explicit-constructor)
  Relaxed& operator=(Value value) {
    value_.store(value, std::memory_order_relaxed);
    return *this;
  }
  operator Value() const { return value_.load(std::memory_order_relaxed); }  // NOLINT(google-explicit-constructor)

 private:
  std::atomic<Value> value_;
};

}  // namespace baton::os

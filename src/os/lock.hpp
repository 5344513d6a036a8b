// Locks that cost no atomic instruction while a process calls the engine from one thread only.
//
// Engine state is touched inside a Section. The first thread to open one owns the engine, and its Locks do nothing.
// When a second thread opens one, it waits until the owner is outside, and from then on every Lock is real.
#pragma once

#include <atomic>
#include <cstdint>

namespace baton::os {

namespace detail {

struct alignas(64) Ownership {
  std::atomic<void*> owner{nullptr};  // the owner's thread pointer; null before there is one and after it is deposed
  std::atomic<int> depth{0};          // the owner's open Sections; only the owner writes it
  std::atomic<bool> shared{false};    // set once, while the owner is outside
};
inline constinit Ownership ownership;

// Makes the caller the owner, with one Section open, and returns true; or returns false once the engine is shared.
bool own_or_share();

}  // namespace detail

// Whether several threads have used the engine. Stable inside a Section.
inline bool threads_share_engine() { return detail::ownership.shared.load(std::memory_order_acquire); }

// Call before starting a thread that will use the engine. Left until that thread exists, this takes milliseconds.
void prepare_for_threads();

// Sections nest. Never sleep or call the program's code inside one: a new thread waits for it to close.
class Section {
 public:
  [[gnu::always_inline]] Section() {
    auto& state = detail::ownership;
    void* const self = __builtin_thread_pointer();
    if (state.owner.load(std::memory_order_relaxed) == self) [[likely]] {
      outer_depth_ = state.depth.load(std::memory_order_relaxed);
      state.depth.store(outer_depth_ + 1, std::memory_order_relaxed);
      std::atomic_signal_fence(std::memory_order_seq_cst);  // the deposing thread's membarrier makes this a full fence
      if (state.owner.load(std::memory_order_relaxed) == self) [[likely]] {
        return;
      }
      state.depth.store(outer_depth_, std::memory_order_release);
    }
    outer_depth_ = !threads_share_engine() && detail::own_or_share() ? 0 : kNotOwner;
  }
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;
  [[gnu::always_inline]] ~Section() {
    if (outer_depth_ != kNotOwner) detail::ownership.depth.store(outer_depth_, std::memory_order_release);
  }

 private:
  static constexpr int kNotOwner = -1;
  int outer_depth_;
};

// A cheaper Section that opens only for the owner, which then needs no Lock. It does not nest inside another.
class Alone {
 public:
  [[gnu::always_inline]] Alone() : open_(is_owner()) {
    if (!open_) return;
    detail::ownership.depth.store(1, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    open_ = is_owner();
    if (!open_) close();
  }
  Alone(const Alone&) = delete;
  Alone& operator=(const Alone&) = delete;
  [[gnu::always_inline]] ~Alone() {
    if (open_) close();
  }

  explicit operator bool() const { return open_; }

 private:
  static bool is_owner() {
    return detail::ownership.owner.load(std::memory_order_relaxed) == __builtin_thread_pointer();
  }
  static void close() { detail::ownership.depth.store(0, std::memory_order_release); }

  bool open_;
};

// For short stretches inside a Section: it spins, then yields.
class Lock {
 public:
  bool try_lock() { return !threads_share_engine() || try_take(); }
  [[gnu::always_inline]] void lock() {
    if (threads_share_engine()) [[unlikely]] {
      take();
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  bool try_take() { return !held_.load(std::memory_order_relaxed) && !held_.exchange(true, std::memory_order_acquire); }
  void take();

  std::atomic<bool> held_{false};
};

// Holds a Lock for a scope, inside a Section that is already open.
class Hold {
 public:
  [[gnu::always_inline]] explicit Hold(Lock& lock) : lock_(lock) { lock.lock(); }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  [[gnu::always_inline]] ~Hold() { lock_.unlock(); }

 private:
  Lock& lock_;
};

// Opens a Section and holds a Lock.
class Guard {
 public:
  explicit Guard(Lock& lock) : hold_(lock) {}

 private:
  Section section_;
  Hold hold_;
};

}  // namespace baton::os

#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "memory/cuda/abi.hpp"

namespace baton::driver_double {

// Runs work in order, and late unless somebody waits for it: code that forgets to wait sees stale data.
// Never destroyed.
class Stream {
 public:
  explicit Stream(memory::cuda::ContextHandle owner) : context(owner) { std::thread(&Stream::serve, this).detach(); }

  void add(std::function<void()> work) {
    const std::lock_guard guard(mutex_);
    queue_.push_back({std::move(work), Clock::now() + kDelay});
    ++added_;
    changed_.notify_all();
  }

  std::uint64_t position() {
    const std::lock_guard guard(mutex_);
    return added_;
  }

  bool has_reached(std::uint64_t position) {
    const std::lock_guard guard(mutex_);
    return done_ >= position;
  }

  void wait_for(std::uint64_t position) {
    std::unique_lock guard(mutex_);
    wanted_ = std::max(wanted_, position);
    changed_.notify_all();
    changed_.wait(guard, [&] { return done_ >= position; });
  }
  void synchronize() { wait_for(position()); }

  const memory::cuda::ContextHandle context;
  // Of the stream whose work this thread runs.
  static inline thread_local memory::cuda::ContextHandle running_context = nullptr;

 private:
  using Clock = std::chrono::system_clock;
  static constexpr auto kDelay = std::chrono::microseconds(200);
  struct Entry {
    std::function<void()> work;
    Clock::time_point due;
  };

  void serve() {
    running_context = context;
    std::unique_lock guard(mutex_);
    for (;;) {
      changed_.wait(guard, [&] { return !queue_.empty(); });
      Entry entry = std::move(queue_.front());
      queue_.pop_front();
      changed_.wait_until(guard, entry.due, [&] { return wanted_ > done_; });
      guard.unlock();
      std::exchange(entry.work, {})();
      guard.lock();
      ++done_;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> queue_;
  std::uint64_t added_ = 0;
  std::uint64_t done_ = 0;
  std::uint64_t wanted_ = 0;
};

}  // namespace baton::driver_double

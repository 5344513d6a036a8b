#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "memory/cuda/copy.hpp"

namespace baton::memory::cuda {

// Runs host functions at points of one of the program's streams, in order, on a thread of its own.
//
// That thread must not call the driver. The program may be inside a driver call that holds a lock and waits for the
// stream, as the first launch of any kernel does. So every copy is queued beforehand, by the program's thread.
class OrderedWork {
 public:
  enum class Stream : std::uint8_t { kGoesOn, kWaits };

  explicit OrderedWork(StreamHandle stream);
  OrderedWork(const OrderedWork&) = delete;
  OrderedWork& operator=(const OrderedWork&) = delete;
  // Waits for all the work, and for the stream.
  ~OrderedWork();

  // Pinned memory that the stream fills with the array's bytes at this point.
  Block copy_out(const Array& from, std::size_t bytes);
  void copy_in(const Block& from, const Array& to, std::size_t bytes);

  // `work` may not throw. It is destroyed only once the stream has passed the next point, so it can own the memory
  // of copies that are queued after it.
  void add(Stream stream, std::function<void()> work);

 private:
  struct Item {
    std::function<void()> work;
    std::unique_ptr<HeldStream> held;
  };

  void check_usable() const;
  void serve();
  [[nodiscard]] std::atomic<std::uint32_t>& finished() const;

  StreamHandle stream_;
  Context& context_;
  Block word_;  // holds finished(), the number of items done, where the GPU can watch it
  std::mutex adding_;
  std::uint32_t added_ = 0;

  std::mutex mutex_;  // for the rest
  std::condition_variable changed_;
  std::deque<Item> items_;
  std::size_t reached_ = 0;  // how many of items_ the stream has come to
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace baton::memory::cuda

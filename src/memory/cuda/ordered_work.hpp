// Runs the library's work at points of the program's streams, on a thread of its own.
//
// That thread must not call the driver. The program may be inside a driver call that holds a lock and waits for the
// stream, as the first launch of any kernel does. So the program's thread queues every copy and kernel beforehand.
//
// A point is a host function, which lowers a word in pinned memory and wakes the thread, and then a wait for that word,
// which the thread raises once it is idle. Neither holds a count, so a graph can replay them. The host function itself
// never waits, because the driver may run those of all streams on one thread.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "memory/cuda/context.hpp"

namespace baton::memory::cuda {

class OrderedWork {
  class State;
  struct Holding;

 public:
  // All that is put on stream() while this lives, by any means. It starts once the previous batch has ended, even if
  // that was on another stream or in a graph, and it keeps other threads' batches out.
  class Batch {
   public:
    // It follows the work in each stream, and each waits for it. They are all in one capture, or none is.
    Batch(OrderedWork& work, std::span<const StreamHandle> streams);
    Batch(OrderedWork& work, StreamHandle stream) : Batch(work, {&stream, 1}) {}
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;
    ~Batch();

    [[nodiscard]] Context& context() const;
    [[nodiscard]] StreamHandle stream() const { return streams_.front(); }
    [[nodiscard]] bool captured() const { return capturing_.has_value(); }

    // Until the stream has passed the batch, or no graph holds it any more. It is dropped on a thread of the program.
    void keep(std::shared_ptr<const void> owner);
    // The thread runs `work` each time that the stream gets here. It may not throw, and is kept as above.
    void start(std::function<void()> work);
    // The stream waits until the thread has run all that was started.
    void await();
    // If both are in one capture, the rest of this batch comes after what `other` holds so far.
    void follow_in_graph(const Batch& other);

   private:
    State& state_;
    std::unique_lock<std::mutex> guard_;
    std::vector<StreamHandle> streams_;
    Holding* holding_ = nullptr;
    std::optional<HeldStream> capturing_;  // freeing memory waits for every stream, which a capture forbids
  };

  explicit OrderedWork(Context& context);
  OrderedWork(const OrderedWork&) = delete;
  OrderedWork& operator=(const OrderedWork&) = delete;
  // Waits for the work that streams have reached, and has them skip the rest. What they still use is dropped when a
  // later OrderedWork is made or destroyed.
  ~OrderedWork();

  // Waits until the streams have passed every batch that was queued or launched.
  void finish();
  // Whether they have. Both throw if the GPU has failed.
  [[nodiscard]] bool finished() const;

 private:
  std::unique_ptr<State> state_;
  std::thread thread_;
};

}  // namespace baton::memory::cuda

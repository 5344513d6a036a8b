// A group's operations on device memory, in the order of CUDA streams.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "api/clique/clique.hpp"
#include "memory/cuda/context.hpp"

namespace baton::clique {

// What turns a sum into an average or a weighted sum.
struct Scaling {
  // If set, it multiplies this rank's input by one element: that at `factor_on_device` when the stream gets there, or
  // else `factor`.
  memory::ReduceKernel multiply = nullptr;
  const std::byte* factor_on_device = nullptr;
  std::array<std::byte, 8> factor{};
  int divisor = 1;  // of a result that is integers
};

// Buffers are contiguous, and in memory that the GPU can reach. Those that a rank does not use are ignored. A broadcast
// may give the root an `in`. Scans and neighbours are not served.
struct StreamCall {
  collective::Call call;
  Scaling scaling{};
};

// Calls return at once, and may be captured in a graph. They take effect one after another, in the order in which they
// are queued or their graphs are launched, whatever their streams. Any thread may call any function.
class StreamQueue {
 public:
  // What one rank queues in one go: the collectives in order, and then all the transfers together.
  struct Order {
    StreamQueue* queue = nullptr;
    std::vector<memory::cuda::StreamHandle> streams;  // it follows the work in each, and each waits for it
    std::vector<StreamCall> collectives{};
    collective::Name transfers_name = "a transfer";
    std::vector<Transfer> transfers{};
  };

  // A collective that waits for every rank. The clique outlives the queue, and its collectives are now the queue's:
  // another is safe only after finish(). `on_failure` runs on the queue's thread for each step that fails, and the
  // stream waits until it returns. Results from there on are undefined.
  StreamQueue(Clique& clique, memory::cuda::Context& context, std::function<void(const Error&)> on_failure = {});
  StreamQueue(const StreamQueue&) = delete;
  StreamQueue& operator=(const StreamQueue&) = delete;
  // Waits for the step in progress, and has the streams skip the rest. So call finish() or Clique::abort() first.
  ~StreamQueue();

  // These throw for a bad buffer, which does no harm, and if the driver refuses, which makes the group fail.
  void enqueue(memory::cuda::StreamHandle stream, const collective::Call& call);
  void enqueue(memory::cuda::StreamHandle stream, const collective::Name& name, std::span<const Transfer> transfers);
  // Each order is for another queue. Those for ranks of one group may share a stream.
  static void enqueue(std::span<const Order> orders);

  // Waits for all that has been queued or launched. Clique::failure() says how it went.
  void finish();
  // Whether that would return at once.
  [[nodiscard]] bool finished() const;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace baton::clique

// A StreamQueue's calls, as steps that alternate between the GPU and the queue's thread.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "api/clique/arena.hpp"
#include "api/clique/stream_queue.hpp"

namespace baton::clique {

// Either part may be empty. A collective has as many steps on one rank as on another.
struct Step {
  std::function<void(memory::cuda::StreamHandle)> on_gpu;  // queues copies and kernels, with the context current
  std::function<void()> then_on_host;                      // runs on the thread, each time the stream gets there
};

struct Script {
  std::vector<Step> steps;
  std::vector<std::shared_ptr<const void>> memory;  // that the steps use
};

// How many blocks of Call::in a rank reads, and of Call::out it writes: none, one, or one for each rank.
struct BlockCounts {
  int in = 0;
  int out = 0;

  static BlockCounts of(const collective::Call& call, int rank, int size);
};

// What the root of a broadcast reads is `in` if that is given. For all other calls this is `in` anyway.
inline const collective::Blocks& input_of(const collective::Call& call) {
  return call.pattern == collective::Pattern::kBroadcast && call.in.one().base == nullptr ? call.out : call.in;
}

// The context is current.
void enqueue_bytes(memory::cuda::StreamHandle stream, std::byte* to, const std::byte* from, std::size_t bytes);

// The route for anything: the stream copies to pinned memory, the thread makes an ordinary call, and the stream copies
// back. A queue's steps never overlap, so they all use the same memory, which grows to fit the largest.
class HostRoute {
 public:
  HostRoute(Clique& clique, memory::cuda::Context& context);

  void add(Script& script, const StreamCall& asked);
  void add(Script& script, const collective::Name& name, std::span<const Transfer> transfers);

 private:
  std::byte* reserve(Script& script, std::size_t bytes);

  Clique& clique_;
  memory::cuda::Context& context_;
  std::shared_ptr<const memory::cuda::Block> stage_;
  std::size_t stage_size_;
};

// The route for large collectives within a machine, on which the data never leaves the GPUs.
class DeviceRoute {
 public:
  // A collective.
  DeviceRoute(Clique& clique, memory::cuda::Context& context, const collective::Name& name)
      : clique_(clique), kernels_(context.kernels()), arena_(Arena::open(clique, context, name)) {}

  // Every rank gives the same answer.
  [[nodiscard]] bool suits(const collective::Call& call) const;
  void add(Script& script, const StreamCall& asked) const;

 private:
  Clique& clique_;
  const memory::cuda::Kernels* kernels_;
  std::shared_ptr<const Arena> arena_;
};

}  // namespace baton::clique

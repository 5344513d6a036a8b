#include "api/clique/stream_queue.hpp"

#include <algorithm>
#include <deque>
#include <mutex>

#include "api/clique/stream_script.hpp"
#include "collective/collective.hpp"
#include "memory/cuda/ordered_work.hpp"
#include "memory/cuda/reduce.hpp"
#include "os/random.hpp"

namespace baton::clique {
namespace {

namespace cuda = memory::cuda;
using Batch = cuda::OrderedWork::Batch;
using collective::Pattern;

constexpr collective::Name kOpening = "setting up the GPUs";

std::uint64_t agree_on_number(Clique& clique) {
  std::uint64_t number = os::random_number();
  clique.run(collective::broadcast_call(kOpening, &number, sizeof number, 0));
  return number;
}

// A graph's own allocations come to life only when it runs, so the driver may not know them yet.
void require_reachable(const datatype::Buffer& buffer, const Batch& batch, std::size_t alignment = 1) {
  const void* address = buffer.base;
  if (buffer.bytes == 0) return;
  if (!buffer.contiguous()) fail(Cause::kUnsupported, "the data at {} is not contiguous", address);
  if (reinterpret_cast<std::uintptr_t>(address) % alignment != 0) {
    fail(Cause::kBuffer, "the buffer at {} is not aligned to its elements of {} bytes", address, alignment);
  }
  const cuda::Allocation allocation = cuda::allocation_at(address);
  if (allocation.type == cuda::MemoryType::kUnknown && (address == nullptr || !batch.captured())) {
    fail(Cause::kBuffer, "the buffer at {} is in neither live device memory nor pinned memory", address);
  }
  if (allocation.type == cuda::MemoryType::kHost && batch.context().kernels() == nullptr) {
    fail(Cause::kUnsupported, "the buffer at {} is in pinned memory, which needs Baton's GPU kernels", address);
  }
  if (allocation.type == cuda::MemoryType::kDevice && allocation.context != nullptr &&
      buffer.bytes > allocation.size - (buffer.base - allocation.start)) {
    fail(Cause::kBuffer, "the {} bytes at {} do not fit in the device allocation of {} bytes at {}", buffer.bytes,
         address, allocation.size, static_cast<const void*>(allocation.start));
  }
}

}  // namespace

BlockCounts BlockCounts::of(const collective::Call& call, int rank, int size) {
  using enum Pattern;
  const int at_root = rank == call.root ? 1 : 0;
  switch (call.pattern) {
      // clang-format off
    case kBarrier: return {0, 0};
    case kBroadcast: return {at_root, 1};
    case kGather: return {1, at_root * size};
    case kScatter: return {at_root * size, 1};
    case kAllgather: return {1, size};
    case kAlltoall: return {size, size};
    case kReduce: return {1, at_root};
    case kAllreduce: return {1, 1};
    case kReduceScatter: return {size, 1};
    default: fail(Cause::kUnsupported, "{} cannot be queued on a CUDA stream", call.name.text.data());
      // clang-format on
  }
}

// Between two pieces of host memory, the driver's copy would make this thread wait for the stream.
void enqueue_bytes(cuda::StreamHandle stream, std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes == 0 || to == from) return;
  const auto is_pinned = [](const void* address) {
    return cuda::allocation_at(address).type == cuda::MemoryType::kHost;
  };
  if (is_pinned(to) && is_pinned(from)) {
    return cuda::enqueue_copy_kernel(*cuda::Context::current()->kernels(), stream, cuda::Cursor::at(to),
                                     cuda::Cursor::at(from), bytes);
  }
  cuda::check(cuda::driver().copy(to, from, bytes, stream), "copying device memory");
}

class StreamQueue::State {
 public:
  State(Clique& group, cuda::Context& context, std::function<void(const Error&)> on_failure)
      : clique(group),
        family(agree_on_number(group)),
        on_failure_(std::move(on_failure)),
        host_route_(group, context),
        device_route_(group, context, kOpening),
        work(context) {}

  // Allocates all that the order needs, and queues nothing.
  Script write(const Order& order, Batch& batch) {
    throw_earlier_failure();
    Script script;
    for (const StreamCall& asked : order.collectives) {
      check(asked, batch);
      device_route_.suits(asked.call) ? device_route_.add(script, asked) : host_route_.add(script, asked);
    }
    for (const Transfer& transfer : order.transfers) require_reachable(transfer.buffer, batch);
    if (!order.transfers.empty()) host_route_.add(script, order.transfers_name, order.transfers);
    for (auto& memory : script.memory) batch.keep(std::move(memory));
    return script;
  }

  void start(const Step& step, Batch& batch) {
    const cuda::Current current(batch.context());
    if (step.on_gpu) step.on_gpu(batch.stream());
    if (!step.then_on_host) return;
    batch.start([this, run = step.then_on_host, site = call_site] {
      call_site = site;
      try {
        run();
      } catch (const Error& error) {
        note(error);
      } catch (const std::exception& error) {
        note({Cause::kSystem, error.what()});
      }
    });
  }

  Clique& clique;
  const std::uint64_t family;  // the same on every rank

 private:
  void check(const StreamCall& asked, const Batch& batch) const {
    const collective::Call& call = asked.call;
    const collective::Reduction* reduction = call.reduction;
    const std::size_t alignment =
        reduction == nullptr ? 1 : std::max<std::size_t>(cuda::kernel_alignment(reduction->op, reduction->element), 1);
    const BlockCounts counts = BlockCounts::of(call, clique.rank(), clique.size());
    for (int index = 0; index < counts.in; ++index) require_reachable(input_of(call)[index], batch, alignment);
    for (int index = 0; index < counts.out; ++index) require_reachable(call.out[index], batch, alignment);
    if (reduction == nullptr || asked.scaling.factor_on_device == nullptr) return;
    require_reachable(datatype::host_bytes(asked.scaling.factor_on_device, reduction->element_size), batch, alignment);
  }

  void note(const Error& error) {
    clique.fail(error);
    {
      const std::lock_guard guard(mutex_);
      if (!failure_) failure_ = error;
    }
    if (on_failure_) on_failure_(error);
  }

  void throw_earlier_failure() {
    const std::lock_guard guard(mutex_);
    if (failure_) throw Error(*failure_);
  }

  std::function<void(const Error&)> on_failure_;
  std::mutex mutex_;  // for failure_
  std::optional<Error> failure_;
  HostRoute host_route_;  // used only within a Batch, which keeps other threads out
  DeviceRoute device_route_;

 public:
  cuda::OrderedWork work;  // last, since its thread uses the rest
};

StreamQueue::StreamQueue(Clique& clique, cuda::Context& context, std::function<void(const Error&)> on_failure)
    : state_(std::make_unique<State>(clique, context, std::move(on_failure))) {}

StreamQueue::~StreamQueue() = default;

void StreamQueue::enqueue(cuda::StreamHandle stream, const collective::Call& call) {
  const Order order{.queue = this, .streams = {stream}, .collectives = {{call}}};
  enqueue({&order, 1});
}

void StreamQueue::enqueue(cuda::StreamHandle stream, const collective::Name& name,
                          std::span<const Transfer> transfers) {
  const Order order{
      .queue = this, .streams = {stream}, .transfers_name = name, .transfers = {transfers.begin(), transfers.end()}};
  enqueue({&order, 1});
}

// CUDA does not know that a wait for a thread depends on other ranks, and may run streams one after another in the
// order of their calls. So ranks of one group all start a step before any waits for it. Different groups go one after
// another, as they do on ranks that queue them separately.
void StreamQueue::enqueue(std::span<const Order> orders) {
  struct Member {
    Member(State& owner, const Order& order)
        : state(owner), batch(owner.work, order.streams), script(owner.write(order, batch)) {}
    State& state;
    Batch batch;
    Script script;
  };
  std::deque<Member> members;
  std::vector<std::uint64_t> families;
  std::size_t most_steps = 0;
  try {
    for (const Order& order : orders) members.emplace_back(*order.queue->state_, order);
  } catch (
      const Error& error) {  // a mistake can be put right, but the other ranks would wait for ever for a failed GPU
    if (error.cause() == Cause::kDevice) orders[members.size()].queue->state_->clique.fail(error);
    throw;
  }
  for (const Member& member : members) {
    if (std::ranges::count(families, member.state.family) == 0) families.push_back(member.state.family);
    most_steps = std::max(most_steps, member.script.steps.size());
  }

  const auto for_each_step = [&](std::uint64_t family, std::size_t index, auto action) {
    for (Member& member : members) {
      if (member.state.family == family && index < member.script.steps.size())
        action(member, member.script.steps[index]);
    }
  };
  try {
    for (const std::uint64_t family : families) {
      for (std::size_t index = 0; index < most_steps; ++index) {
        for_each_step(family, index, [](Member& member, const Step& step) { member.state.start(step, member.batch); });
        for_each_step(family, index, [&](Member& member, const Step& step) {
          if (!step.then_on_host) return;
          for_each_step(family, index,
                        [&](const Member& other, const Step&) { member.batch.follow_in_graph(other.batch); });
        });
        for_each_step(family, index, [](Member& member, const Step& step) {
          if (step.then_on_host) member.batch.await();
        });
      }
    }
  } catch (const Error& error) {  // half a call is queued, unless it was for a graph, which the error has spoilt
    for (const Member& member : members) {
      if (!member.batch.captured()) member.state.clique.fail(error);
    }
    throw;
  }
}

void StreamQueue::finish() { state_->work.finish(); }

bool StreamQueue::finished() const { return state_->work.finished(); }

}  // namespace baton::clique

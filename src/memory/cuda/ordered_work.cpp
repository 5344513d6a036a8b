#include "memory/cuda/ordered_work.hpp"

#include "os/error.hpp"

namespace baton::memory::cuda {
namespace {

Context& context_of(StreamHandle stream) {
  ContextHandle handle = nullptr;
  check(driver().stream_context(stream, &handle), "finding the context of the CUDA stream");
  return Context::of(handle);
}

}  // namespace

OrderedWork::OrderedWork(StreamHandle stream)
    : stream_(stream), context_(context_of(stream)), word_(context_.pinned().take(sizeof(std::uint32_t))) {
  context_.kernels();  // loading them later would wait for the stream
  finished() = 0;
  thread_ = std::thread(&OrderedWork::serve, this);
}

// The program may have destroyed its stream by now, so this waits for the context that holds what was queued.
OrderedWork::~OrderedWork() {
  const Driver& calls = *find_driver();
  if (context_.alive() && calls.push_context(context_.handle()) == Result::kSuccess) {
    calls.synchronize_context();
    ContextHandle left = nullptr;
    calls.pop_context(&left);
  }
  {
    const std::lock_guard guard(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

std::atomic<std::uint32_t>& OrderedWork::finished() const {
  return *reinterpret_cast<std::atomic<std::uint32_t>*>(word_.data());
}

void OrderedWork::check_usable() const {
  int capturing = 0;
  check(driver().stream_capture_state(stream_, &capturing), "using the CUDA stream");
  if (capturing != 0) fail(Cause::kUnsupported, "the CUDA stream is being captured, and a graph cannot hold this call");
}

Block OrderedWork::copy_out(const Array& from, std::size_t bytes) {
  if (from.context != &context_) fail(Cause::kBuffer, "the buffer is not in the CUDA context of the stream");
  const Current current(context_);
  check_usable();
  Block block = context_.pinned().take(bytes);
  enqueue_copy(context_, stream_, Cursor::at(block.data()), {from.view}, bytes);
  return block;
}

void OrderedWork::copy_in(const Block& from, const Array& to, std::size_t bytes) {
  const Current current(context_);
  enqueue_copy(context_, stream_, {to.view}, Cursor::at(from.data()), bytes);
}

void OrderedWork::add(Stream stream, std::function<void()> work) {
  const std::lock_guard adding(adding_);
  const Current current(context_);
  check_usable();
  {
    const std::lock_guard guard(mutex_);
    items_.push_back({std::move(work), stream == Stream::kWaits ? std::make_unique<HeldStream>() : nullptr});
  }
  const auto arrive = [](void* self) {
    auto& ordered = *static_cast<OrderedWork*>(self);
    const std::lock_guard guard(ordered.mutex_);
    ++ordered.reached_;
    ordered.changed_.notify_one();
  };
  if (const Result result = driver().call_host(stream_, arrive, this); result != Result::kSuccess) {
    const std::lock_guard guard(mutex_);
    items_.pop_back();
    fail_in_driver(result, "queueing work on the CUDA stream");
  }
  ++added_;
  if (stream == Stream::kWaits) {
    check(driver().wait_for_value(stream_, &finished(), added_, kWaitUntilAtLeast), "making the CUDA stream wait");
  }
}

void OrderedWork::serve() {
  for (Item item;;) {
    std::unique_lock guard(mutex_);
    changed_.wait(guard, [&] { return reached_ != 0 || closing_; });
    if (reached_ == 0) return;
    std::swap(item, items_.front());
    Item previous = std::move(items_.front());
    items_.pop_front();
    --reached_;
    guard.unlock();
    previous = {};
    item.work();
    item.held = nullptr;
    finished().fetch_add(1, std::memory_order_release);
  }
}

}  // namespace baton::memory::cuda

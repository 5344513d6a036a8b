// Processes that share a GPU take turns on its cores, and a change of turn costs over 100 microseconds. Its copy
// engines serve all of them at once. So short copies to and from the host are phrased to need no core.
#include "memory/cuda/copy.hpp"

#include <algorithm>
#include <bit>
#include <climits>
#include <cstring>
#include <optional>

#include "os/clock.hpp"
#include "os/error.hpp"
#include "os/mapping.hpp"

namespace baton::memory::cuda {
namespace {

// Scattered data passes through pinned memory in chunks of this size.
constexpr std::size_t kChunk = 1 << 20;
// Up to this size, the driver has the cores do a contiguous upload.
constexpr std::size_t kLargestInlineUpload = 64 << 10;
// A copy engine takes 1 to 2 ns a row. Beyond this many, a kernel is faster.
constexpr std::size_t kMostEngineRows = 8192;

constexpr std::string_view kCopying = "copying device memory";

void enqueue_rows(StreamHandle stream, Copy2d::Side to, Copy2d::Side from, std::size_t width, std::size_t height) {
  const Copy2d rows{from, to, width, height};
  check(driver().copy_2d(&rows, stream), kCopying);
}

// The stream as rows of `width` bytes, if it is.
std::optional<Copy2d::Side> as_rows(const Cursor& cursor, std::size_t width) {
  const View& view = cursor.view;
  if (view.contiguous()) return Copy2d::Side{.address = cursor.run_at(0).data, .pitch = width};
  const auto [part_size, stride] = view.loops[0];
  if (view.depth != 1 || view.tree != nullptr || part_size != width || cursor.offset % width != 0 ||
      stride < static_cast<std::int64_t>(width) || stride > INT_MAX) {
    return std::nullopt;
  }
  return Copy2d::Side{.address = cursor.run_at(0).data, .pitch = static_cast<std::size_t>(stride)};
}

bool try_rows(StreamHandle stream, const Cursor& to, const Cursor& from, std::size_t bytes, std::size_t most_rows) {
  const std::size_t width = (to.view.contiguous() ? from : to).view.loops[0].part_size;
  if (width == 0 || bytes % width != 0 || bytes / width > most_rows) return false;
  const auto to_rows = as_rows(to, width);
  const auto from_rows = as_rows(from, width);
  if (!to_rows || !from_rows) return false;
  // The driver refuses some pitches, and says so at once.
  const Copy2d rows{*from_rows, *to_rows, width, bytes / width};
  return driver().copy_2d(&rows, stream) == Result::kSuccess;
}

std::uint64_t alignment_bits(const Cursor& cursor) {
  const View& view = cursor.view;
  std::uint64_t bits = reinterpret_cast<std::uintptr_t>(view.first) | cursor.offset | view.tree_bits;
  for (const auto& loop : std::span(view.loops).first(view.depth)) bits |= loop.part_size | loop.stride;
  return bits;
}

void enqueue_runs(StreamHandle stream, const Cursor& to, const Cursor& from, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const Run target = to.run_at(done);
    const Run source = from.run_at(done);
    const std::size_t size = std::min({target.size, source.size, bytes - done});
    check(driver().copy(target.data, source.data, size, stream), kCopying);
    done += size;
  }
}

// cudaMemcpy and cudaMemset may return before they have finished, yet programs pass the buffer straight on to MPI.
// So from its first use on, an allocation is marked to make them finish. One that is already under way is waited for,
// but not for long: the default stream may hold a kernel that ends only after this call.
void make_copies_synchronous(Context& context, const Allocation& allocation) {
  constexpr os::Nanoseconds kLongestWait = 10 * os::kMillisecond;
  const Current current(context);
  const unsigned on = 1;
  CaptureState capture{};
  if (driver().set_pointer_attribute(&on, Attribute::kSynchronousCopies, allocation.start) != Result::kSuccess ||
      HeldStream::any() ||
      driver().capture_of(nullptr, &capture, nullptr, nullptr, nullptr, nullptr) != Result::kSuccess) {
    return;
  }
  const os::Nanoseconds deadline = os::now() + kLongestWait;
  while (driver().query_stream(nullptr) == Result::kNotReady && os::now() < deadline) os::relax();
}

// The foreground stream, which is waited for even after a failure: the memory that it uses is about to be reused.
class Foreground {
 public:
  explicit Foreground(Context& context) : context_(context), current_(context) {}
  Foreground(const Foreground&) = delete;
  Foreground& operator=(const Foreground&) = delete;
  ~Foreground() {
    if (!finished_) find_driver()->synchronize_stream(stream());
  }

  [[nodiscard]] StreamHandle stream() const { return context_.foreground(); }
  void copy(const Cursor& to, const Cursor& from, std::size_t bytes) {
    enqueue_copy(context_, stream(), to, from, bytes);
  }
  Event mark() { return {context_, stream()}; }
  void finish() {
    finished_ = true;
    check(driver().synchronize_stream(stream()), kCopying);
  }

 private:
  Context& context_;
  Current current_;
  bool finished_ = false;
};

// A copy engine does take an upload of two rows with a gap between them, however short they are.
void upload_in_two_rows(std::span<const std::byte> from, Context& context, std::byte* to) {
  const std::size_t half = from.size() / 2;
  const std::size_t pitch = os::round_up(half + 2, os::kCacheLine);
  const Block stage = context.pinned().take(2 * kLargestInlineUpload);
  Foreground foreground(context);
  const auto send = [&](std::size_t offset, std::size_t width, std::byte* rows) {
    std::memcpy(rows, from.data() + offset, width);
    std::memcpy(rows + pitch, from.data() + offset + width, width);
    enqueue_rows(foreground.stream(), {.address = to + offset, .pitch = width}, {.address = rows, .pitch = pitch},
                 width, 2);
  };
  send(0, half, stage.data());
  if (from.size() % 2 != 0) send(from.size() - 2, 1, stage.data() + half);
  foreground.finish();
}

// Two chunks of pinned memory, so that the processor works on one while the GPU works on the other.
class Stages {
 public:
  Stages(Context& context, std::size_t bytes)
      : block_(context.pinned().take(std::min(std::bit_ceil(bytes), 2 * kChunk))) {}

  // Of the chunk that starts at a byte of the copy.
  [[nodiscard]] std::byte* data(std::size_t byte) const { return block_.data() + byte % (2 * kChunk); }
  Event& event(std::size_t byte) { return events_[byte / kChunk % 2]; }

 private:
  Block block_;
  std::array<Event, 2> events_;
};

}  // namespace

Tree::Tree(Context& context, std::vector<std::int64_t> words) {
  if (context.kernels() == nullptr) {
    words_ = std::move(words);
    return;
  }
  const auto bytes = std::as_bytes(std::span(words));
  on_device_ = context.scratch().take(bytes.size());
  upload(bytes, Array::of(on_device_.data(), bytes.size()), 0);
}

Array Array::of(const std::byte* data, std::size_t size) { return of(Cursor::at(data).view, data, data + size - 1); }

Array Array::of(const View& view, const std::byte* lowest, const std::byte* highest) {
  Allocation allocation = device_allocation_at(view.first);
  for (const std::byte* end : {lowest, highest}) {
    if (allocation.holds(end)) continue;
    // Virtual ranges that the program maps itself have no context, and it may treat neighbours as one.
    const bool may_go_on = !view.contiguous() || allocation.context == nullptr;
    if (!may_go_on || allocation_at(end).type != MemoryType::kDevice) {
      fail(Cause::kBuffer, "the data from {} to {} does not fit in the device allocation of {} bytes at {}",
           static_cast<const void*>(lowest), static_cast<const void*>(highest), allocation.size,
           static_cast<const void*>(allocation.start));
    }
    allocation.shareable = false;
  }
  Context& context = Context::of(allocation);
  if (!allocation.synchronous && allocation.context != nullptr) make_copies_synchronous(context, allocation);
  return {&context, allocation, view, nullptr};
}

void enqueue_kernel(FunctionHandle kernel, StreamHandle stream, void* job, std::size_t items) {
  constexpr std::size_t kThreads = 256;
  constexpr std::size_t kMostBlocks = 1 << 14;
  const auto blocks = static_cast<unsigned>(std::min((items + kThreads - 1) / kThreads, kMostBlocks));
  check(driver().launch(kernel, blocks, 1, 1, kThreads, 1, 1, 0, stream, &job, nullptr), "launching a kernel");
}

void enqueue_copy_kernel(const Kernels& kernels, StreamHandle stream, const Cursor& to, const Cursor& from,
                         std::size_t bytes) {
  const std::uint32_t unit = 1U << std::countr_zero(alignment_bits(to) | alignment_bits(from) | bytes | 16);
  CopyJob job{to, from, bytes, unit};
  enqueue_kernel(kernels.copy, stream, &job, bytes / unit);
}

void enqueue_copy(Context& context, StreamHandle stream, const Cursor& to, const Cursor& from, std::size_t bytes) {
  if (to.view.contiguous() && from.view.contiguous()) return enqueue_runs(stream, to, from, bytes);
  if (try_rows(stream, to, from, bytes, kMostEngineRows)) return;
  if (const Kernels* kernels = context.kernels()) return enqueue_copy_kernel(*kernels, stream, to, from, bytes);
  if (!try_rows(stream, to, from, bytes, bytes)) enqueue_runs(stream, to, from, bytes);
}

void download(const Array& from, std::size_t offset, std::span<std::byte> to) {
  if (from.view.contiguous()) {
    Foreground foreground(*from.context);
    foreground.copy(Cursor::at(to.data()), {from.view, offset}, to.size());
    return foreground.finish();
  }
  Stages stages(*from.context, to.size());
  Foreground foreground(*from.context);
  const auto fetch = [&](std::size_t at) {
    foreground.copy(Cursor::at(stages.data(at)), {from.view, offset + at}, std::min(kChunk, to.size() - at));
    stages.event(at) = foreground.mark();
  };
  fetch(0);
  for (std::size_t at = 0; at < to.size(); at += kChunk) {
    if (at + kChunk < to.size()) fetch(at + kChunk);
    stages.event(at).wait();
    std::memcpy(to.data() + at, stages.data(at), std::min(kChunk, to.size() - at));
  }
  foreground.finish();
}

void upload(std::span<const std::byte> from, const Array& to, std::size_t offset) {
  if (to.view.contiguous()) {
    if (from.size() > 1 && from.size() <= kLargestInlineUpload) {
      return upload_in_two_rows(from, *to.context, to.view.first + offset);
    }
    Foreground foreground(*to.context);
    foreground.copy({to.view, offset}, Cursor::at(from.data()), from.size());
    return foreground.finish();
  }
  Stages stages(*to.context, from.size());
  Foreground foreground(*to.context);
  for (std::size_t at = 0; at < from.size(); at += kChunk) {
    const std::size_t size = std::min(kChunk, from.size() - at);
    stages.event(at).wait();
    std::memcpy(stages.data(at), from.data() + at, size);
    foreground.copy({to.view, offset + at}, Cursor::at(stages.data(at)), size);
    if (at + 2 * kChunk < from.size()) stages.event(at) = foreground.mark();
  }
  foreground.finish();
}

void copy(const Array& from, const Array& to, std::size_t bytes) {
  Foreground foreground(*to.context);
  foreground.copy({to.view}, {from.view}, bytes);
  foreground.finish();
}

}  // namespace baton::memory::cuda

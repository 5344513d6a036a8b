#include "memory/cuda/pool.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "memory/cuda/context.hpp"
#include "os/error.hpp"
#include "os/mapping.hpp"
#include "os/settings.hpp"

namespace baton::memory::cuda {
namespace {

os::Setting kept_bytes("BATON_GPU_POOL", os::Setting::Type::kNumber, "256M",
                       "Idle scratch memory kept for reuse on each GPU, and as much pinned host memory.");

// Eight sizes to each power of two.
std::size_t size_class(std::size_t size) {
  constexpr std::size_t kLeast = 4096;
  return os::round_up(std::max(size, kLeast), std::max(std::bit_floor(size) / 8, kLeast));
}

}  // namespace

Block::~Block() {
  if (pool_ != nullptr) pool_->give_back({data_, size_});
}

Block Pool::take(std::size_t size) {
  size = size_class(size);
  std::optional<Block> reused;
  {
    const std::lock_guard guard(mutex_);
    const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](Idle block) { return block.size == size; });
    if (found != idle_.rend()) {
      reused = Block(this, found->data, size);
      idle_.erase(std::next(found).base());
      idle_bytes_ -= size;
    }
  }
  trim_to(kept_bytes.number());
  if (reused) return std::move(*reused);

  const Current current(context_);
  void* data = nullptr;
  const auto allocate = [&] {
    return memory_ == Memory::kDevice ? driver().allocate(&data, size)
                                      : driver().allocate_pinned(&data, size, kPinnedForAllContexts);
  };
  Result result = allocate();
  if (result == Result::kOutOfMemory) {
    trim_to(0);
    result = allocate();
  }
  if (result == Result::kOutOfMemory) {
    fail(Cause::kNoMemory, "{} for {} bytes of scratch memory",
         memory_ == Memory::kDevice ? "the GPU is full: it has no room" : "no more host memory can be pinned", size);
  }
  check(result, "allocating scratch memory");
  return {this, static_cast<std::byte*>(data), size};
}

void Pool::give_back(Idle block) {
  const std::lock_guard guard(mutex_);
  idle_.push_back(block);
  idle_bytes_ += block.size;
}

void Pool::trim_to(std::size_t bytes) {
  std::unique_lock guard(mutex_);
  while (idle_bytes_ > bytes && !HeldStream::any()) {
    const Idle oldest = idle_.front();
    idle_.erase(idle_.begin());
    idle_bytes_ -= oldest.size;
    guard.unlock();  // freeing waits for streams, which may wait for a thread that is giving a block back
    const Current current(context_);
    (memory_ == Memory::kDevice ? driver().free : driver().free_pinned)(oldest.data);
    guard.lock();
  }
}

}  // namespace baton::memory::cuda

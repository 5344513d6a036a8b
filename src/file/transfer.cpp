#include "file/transfer.hpp"

#include <mutex>

#include "os/settings.hpp"
#include "trace/recorder.hpp"

namespace baton::file {
namespace {

os::Counter background_extents("file_background_extents", "Stretches of files that were given to io_uring or threads.");

// Made on first need, and never destroyed.
struct Background {
  static constexpr unsigned kDepth = 64;
  static constexpr unsigned kMostThreads = 4;

  static Background& instance() {
    static auto& background = *new Background;
    return background;
  }

  std::mutex mutex;
  memory::dma::Mover mover{kDepth, kMostThreads};
};

// Neither the extent nor its transfer may be touched afterwards.
void finish(Extent& extent) { extent.transfer->unfinished.fetch_sub(1, std::memory_order_release); }

}  // namespace

void trace_storage(Direction direction, std::size_t bytes, std::uint64_t began) {
  if (!trace::on()) return;
  const auto flags = direction == Direction::kRead ? trace::Fact::kIncoming : trace::Fact::kOutgoing;
  trace::note_since(began, {.kind = trace::Fact::kStorage, .flags = flags, .bytes = bytes});
}

void Extent::asking() { began = trace::now_if_on(); }
void Extent::answered(std::size_t bytes) { trace_storage(direction, bytes, began); }

void start_in_background(Transfer& transfer) {
  Background& background = Background::instance();
  const std::lock_guard lock(background.mutex);
  transfer.unfinished.store(transfer.extents.size(), std::memory_order_relaxed);
  background_extents.add(transfer.extents.size());
  for (Extent& extent : transfer.extents) {
    try {
      background.mover.add(extent);
    } catch (const std::exception&) {  // for want of memory or threads; the others are under way
      extent.run();
      finish(extent);
    }
  }
  background.mover.submit();
}

bool poll_background(const Transfer& transfer) {
  Background& background = Background::instance();
  const std::lock_guard lock(background.mutex);
  while (memory::dma::Task* task = background.mover.reap()) finish(*static_cast<Extent*>(task));
  background.mover.submit();
  return transfer.unfinished.load(std::memory_order_acquire) == 0;
}

}  // namespace baton::file

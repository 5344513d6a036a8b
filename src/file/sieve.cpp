#include "file/sieve.hpp"

#include <algorithm>

#include "file/device_path.hpp"
#include "os/settings.hpp"
#include "trace/recorder.hpp"

namespace baton::file {
namespace {

// Copying this much of a cached file costs about as much as one more system call.
constexpr std::size_t kWidestSievedStep = 8 << 10;
constexpr std::size_t kMostExtents = 1024;

os::Counter sieved("file_windows_sieved", "Stretches of files that were read or rewritten with their gaps.");

}  // namespace

bool Sieve::worth_sieving(std::span<const Series> runs) const {
  std::size_t count = 0;
  for (const Series& series : runs) count += series.count;
  if (count == 1 || policy_ == Policy::kDisable) return false;
  return policy_ == Policy::kEnable || hull_of(runs).size() <= count * kWidestSievedStep;
}

Routine Sieve::lock_throughout(Range range, Sharing sharing) {
  outer_lock_.emplace(storage_, range, sharing);
  return pause_.until(Pause::For::kStorage, [this] { return outer_lock_->take(); });
}

// Sieving writes back the gaps as it read them, so nobody may write there meanwhile. That is why plain writes lock too.
Routine Sieve::write(std::span<const Series> runs, std::span<std::byte> packed) {
  const Range hull = hull_of(runs);
  const bool sieving = storage_.has_locks() && storage_.readable() && worth_sieving(runs);
  RangeLock lock(storage_, hull, sieving ? Sharing::kExclusive : Sharing::kShared);
  if (!outer_lock_) co_await pause_.until(Pause::For::kStorage, [&lock] { return lock.take(); });
  if (!sieving) co_return co_await move(Direction::kWrite, runs, packed);

  sieved.add();
  std::span<std::byte> image = image_.get(hull.size());
  std::span<std::byte> present = image;
  co_await move(Direction::kRead, hull.begin, present);
  std::ranges::fill(image.subspan(present.size()), std::byte{0});
  scatter(packed.data(), runs, image.data(), hull.begin);
  co_await move(Direction::kWrite, hull.begin, image);
}

Routine Sieve::read(std::span<const Series> runs, std::span<std::byte>& packed) {
  if (!worth_sieving(runs)) co_return co_await move(Direction::kRead, runs, packed);
  sieved.add();
  const Range hull = hull_of(runs);
  std::span<std::byte> image = image_.get(hull.size());
  co_await move(Direction::kRead, hull.begin, image);
  packed = packed.first(gather(image, hull.begin, runs, packed.data()));
}

Routine Sieve::move_by_dma(Direction direction, std::span<const Series> runs, const memory::device::Arena& arena,
                           std::span<std::byte>& packed) {
  RangeLock lock(storage_, hull_of(runs), Sharing::kShared);
  if (direction == Direction::kWrite && !outer_lock_) {
    co_await pause_.until(Pause::For::kStorage, [&lock] { return lock.take(); });
  }
  const trace::Ticks began = trace::now_if_on();
  DevicePath& path = storage_.device_path(direction, packed.size());
  const DevicePath::Started started = path.start(direction, runs, packed.data());
  co_await pause_.until(Pause::For::kStorage, [&] { return path.finished(started.ticket, arena, direction); });
  trace_storage(direction, started.bytes, began);
  packed = packed.first(started.bytes);
}

Routine Sieve::move(Direction direction, Offset offset, std::span<std::byte>& bytes) {
  const Series run{{offset, bytes.size()}};
  co_await move(direction, std::span(&run, 1), bytes);
}

Routine Sieve::move(Direction direction, std::span<const Series> runs, std::span<std::byte>& packed) {
  transfer_.direction = direction;
  transfer_.extents.clear();
  std::size_t asked = 0;
  std::size_t moved = 0;
  for (const Series& series : runs) {
    for (std::size_t run = 0; run < series.count; ++run) {
      transfer_.add(series.first.displacement + static_cast<Offset>(run) * series.stride,
                    packed.subspan(asked, series.first.length));
      asked += series.first.length;
      if (transfer_.extents.size() < kMostExtents && asked < packed.size()) continue;
      co_await flush(moved);
      if (moved == asked) continue;
      packed = packed.first(moved);
      co_return;
    }
  }
}

Routine Sieve::flush(std::size_t& moved) {
  storage_.start(transfer_, pace_);
  co_await pause_.until(Pause::For::kStorage, [this] { return Storage::finished(transfer_); });
  moved += storage_.check(transfer_);
  transfer_.extents.clear();
}

}  // namespace baton::file

// Moves packed bytes to and from runs of a file. Runs that lie close together move as one stretch, gaps and all.
#pragma once

#include "file/hints.hpp"
#include "file/routine.hpp"
#include "file/stream.hpp"
#include "file/view.hpp"

namespace baton::file {

// Serves one access, one call at a time. Runs ascend, and there is at least one.
class Sieve {
 public:
  Sieve(Storage& storage, Pause& pause, Pace pace, Policy policy)
      : storage_(storage), pause_(pause), pace_(pace), policy_(policy) {}

  // Locks all that the access touches until the sieve goes, in place of a lock for each write.
  Routine lock_throughout(Range range, Sharing sharing);

  Routine write(std::span<const Series> runs, std::span<std::byte> packed);
  // Shortens `packed` to what lay before the end of the file.
  Routine read(std::span<const Series> runs, std::span<std::byte>& packed);
  Routine read(Offset offset, std::span<std::byte>& bytes) { return move(Direction::kRead, offset, bytes); }
  // Reads or writes device memory, with no sieving. Shortens `packed` as read() does.
  Routine move_by_dma(Direction direction, std::span<const Series> runs, const memory::device::Arena& arena,
                      std::span<std::byte>& packed);

 private:
  [[nodiscard]] bool worth_sieving(std::span<const Series> runs) const;
  Routine move(Direction direction, Offset offset, std::span<std::byte>& bytes);
  Routine move(Direction direction, std::span<const Series> runs, std::span<std::byte>& packed);
  // Adds the bytes that moved to `moved`, and empties the transfer.
  Routine flush(std::size_t& moved);

  Storage& storage_;
  Pause& pause_;
  Pace pace_;
  Policy policy_;
  std::optional<RangeLock> outer_lock_;
  Transfer transfer_;
  Scratch image_;
};

}  // namespace baton::file

// One process's way to the bytes of a file. Every read and write of file data passes through Storage::start() or
// its DevicePath.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "file/transfer.hpp"
#include "os/descriptor.hpp"
#include "os/storage_error.hpp"

namespace baton::file {

using baton::StorageError;
class DevicePath;

// The name without a prefix such as "ufs:", by which other libraries choose a driver.
std::string path_of(std::string_view name);
void remove_file(const std::string& path);

struct Range {
  Offset begin = 0;
  Offset end = 0;

  [[nodiscard]] std::size_t size() const { return end - begin; }
};

enum class Pace : std::uint8_t { kNow, kBackground };
enum class Sharing : std::uint8_t { kShared, kExclusive };

// Any thread may use it.
class Storage {
 public:
  // `flags` and `permissions` are those of open(2). A file for writing is made readable too, if that is allowed.
  Storage(std::string path, int flags, int permissions);
  ~Storage();

  // Without the file system's errors, which check() throws once the transfer has finished.
  void start(Transfer& transfer, Pace pace);
  [[nodiscard]] static bool finished(const Transfer& transfer) {
    return transfer.unfinished.load(std::memory_order_acquire) == 0 || poll_background(transfer);
  }
  // Returns the bytes that moved before the end of the file.
  std::size_t check(const Transfer& transfer) const;

  // Whether it is a regular file or a block device.
  [[nodiscard]] bool takes_dma() const { return takes_dma_; }
  // Made on first need. Counts `bytes` as about to move along it.
  DevicePath& device_path(Direction direction, std::size_t bytes);
  // Of the latest access to device memory; empty if there was none.
  [[nodiscard]] std::string last_route() const;

  // Locks hold against every other access by Baton, through any handle of any process. Where the file system has
  // none, they hold within this object only.
  [[nodiscard]] bool has_locks() const { return has_locks_; }
  bool try_lock(Range range, Sharing sharing);
  void unlock(Range range);
  [[nodiscard]] bool readable() const { return readable_; }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] Offset size() const;
  void resize(Offset size);
  // Makes sure of room for the first `size` bytes, and grows the file to that.
  void allocate(Offset size);
  // Advice that all of a range is about to be written. It waits for writes that are under way.
  void expect_writes(Range range);
  // Flushes what this object has changed, and shows it what other nodes have flushed. No transfer may be under way.
  void sync();
  // Some file systems report lost writes only here.
  void close();

 private:
  void count(Direction direction, std::size_t bytes);

  std::string path_;
  os::Descriptor descriptor_;
  bool readable_ = true;
  bool has_locks_ = false;
  bool takes_dma_ = false;
  std::atomic<bool> changed_{false};  // since the last sync()

  // The kernel merges the locks of one descriptor, so those held here never overlap.
  mutable std::mutex mutex_;
  std::map<Offset, Offset> locked_;  // from begin to end
  std::unique_ptr<DevicePath> device_path_;
};

// Unlocks a range, if take() has locked it.
class RangeLock {
 public:
  RangeLock(Storage& storage, Range range, Sharing sharing) : storage_(storage), range_(range), sharing_(sharing) {}
  RangeLock(const RangeLock&) = delete;
  RangeLock& operator=(const RangeLock&) = delete;
  ~RangeLock() {
    if (held_) storage_.unlock(range_);
  }

  bool take() { return held_ = storage_.try_lock(range_, sharing_); }

 private:
  Storage& storage_;
  Range range_;
  Sharing sharing_;
  bool held_ = false;
};

}  // namespace baton::file

#include "file/storage.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <limits>

#include "file/device_path.hpp"
#include "os/settings.hpp"
#include "os/text.hpp"
#include "trace/recorder.hpp"

namespace baton::file {
namespace {

// The kernel searches a file's locks one by one.
constexpr std::size_t kMostLocks = 256;

os::Counter bytes_read("file_bytes_read", "Bytes that were asked of files, with the gaps that sieving reads.");
os::Counter bytes_written("file_bytes_written", "Bytes that were given to files, with the gaps that sieving writes.");

template <class Call>
int retry(Call call) {
  int result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

int control_lock(const os::Descriptor& descriptor, int command, short type, Range range) {
  flock lock{
      .l_type = type, .l_whence = SEEK_SET, .l_start = range.begin, .l_len = range.end - range.begin, .l_pid = 0};
  return retry([&] { return fcntl(descriptor.get(), command, &lock); });
}

}  // namespace

std::string path_of(std::string_view name) {
  const std::size_t colon = name.find(':');
  if (colon == std::string_view::npos) return std::string(name);
  const std::string prefix = os::lower_case(name.substr(0, colon));
  for (const char* driver : {"ufs", "nfs", "xfs", "lustre", "gpfs", "panfs", "pvfs2", "beegfs"}) {
    if (prefix == driver) return std::string(name.substr(colon + 1));
  }
  return std::string(name);
}

void remove_file(const std::string& path) {
  if (unlink(path.c_str()) != 0) fail_on_file(errno, "delete", path);
}

Storage::Storage(std::string path, int flags, int permissions) : path_(std::move(path)) {
  const auto open_with = [&](int how) {
    return retry([&] { return open(path_.c_str(), how | O_CLOEXEC, permissions); });
  };
  const bool write_only = (flags & O_ACCMODE) == O_WRONLY;
  int number = open_with(write_only ? (flags & ~O_ACCMODE) | O_RDWR : flags);
  if (number < 0 && write_only && errno == EACCES) {
    readable_ = false;
    number = open_with(flags);
  }
  if (number < 0) fail_on_file(errno, "open", path_);
  descriptor_ = os::Descriptor(number);
  struct stat status {};
  if (fstat(number, &status) != 0) fail_on_file(errno, "examine", path_);
  if (S_ISDIR(status.st_mode)) fail_on_file(EISDIR, "open", path_);
  takes_dma_ = S_ISREG(status.st_mode) || S_ISBLK(status.st_mode);
  has_locks_ = control_lock(descriptor_, F_OFD_GETLK, F_RDLCK, {0, 1}) == 0;
}

Storage::~Storage() = default;

void Storage::count(Direction direction, std::size_t bytes) {
  if (direction == Direction::kWrite) changed_ = true;
  (direction == Direction::kRead ? bytes_read : bytes_written).add(bytes);
}

void Storage::start(Transfer& transfer, Pace pace) {
  for (Extent& extent : transfer.extents) {
    extent.descriptor = descriptor_.get();
    count(transfer.direction, extent.memory.size());
    if (pace == Pace::kNow) extent.run();
  }
  if (pace == Pace::kBackground) start_in_background(transfer);
}

DevicePath& Storage::device_path(Direction direction, std::size_t bytes) {
  count(direction, bytes);
  const std::lock_guard guard(mutex_);
  if (!device_path_) device_path_ = std::make_unique<DevicePath>(descriptor_.get(), path_);
  return *device_path_;
}

std::string Storage::last_route() const {
  const std::lock_guard guard(mutex_);
  return device_path_ ? device_path_->last_route().text() : "";
}

std::size_t Storage::check(const Transfer& transfer) const {
  std::size_t moved = 0;
  for (const Extent& extent : transfer.extents) {
    if (extent.error != 0) {
      const char* verb = transfer.direction == Direction::kRead ? "read" : "write";
      fail_on_file(extent.error, fmt::format("{} at byte {} of", verb, extent.offset + extent.moved), path_);
    }
    moved += extent.moved;
    if (extent.moved < extent.memory.size()) break;
  }
  return moved;
}

bool Storage::try_lock(Range range, Sharing sharing) {
  const std::lock_guard guard(mutex_);
  const auto after = locked_.lower_bound(range.end);
  if (locked_.size() == kMostLocks || (after != locked_.begin() && std::prev(after)->second > range.begin))
    return false;
  const auto entry = locked_.emplace_hint(after, range.begin, range.end);
  const short type = sharing == Sharing::kShared && readable_ ? F_RDLCK : F_WRLCK;
  if (!has_locks_ || control_lock(descriptor_, F_OFD_SETLK, type, range) == 0) return true;
  const int error = errno;
  locked_.erase(entry);
  if (error != EAGAIN && error != EACCES) fail_on_file(error, "lock", path_);
  return false;
}

void Storage::unlock(Range range) {
  const std::lock_guard guard(mutex_);
  if (has_locks_) control_lock(descriptor_, F_OFD_SETLK, F_UNLCK, range);
  locked_.erase(range.begin);
}

Offset Storage::size() const {
  const off_t end = lseek(descriptor_.get(), 0, SEEK_END);  // unlike fstat, right for a block device too
  if (end < 0) fail_on_file(errno, "find the size of", path_);
  return end;
}

void Storage::resize(Offset size) {
  changed_ = true;
  if (retry([&] { return ftruncate(descriptor_.get(), size); }) != 0) fail_on_file(errno, "resize", path_);
}

void Storage::allocate(Offset size) {
  changed_ = true;
  int error = size == 0 ? 0 : EINTR;
  while (error == EINTR) error = posix_fallocate(descriptor_.get(), 0, size);
  if (error != 0) fail_on_file(error, "allocate room for", path_);
}

// ext4 otherwise reserves each block as it is written, under the lock that all writers share. Other file systems gain
// nothing, or stop compressing.
void Storage::expect_writes(Range range) {
  struct statfs system {};
  if (fstatfs(descriptor_.get(), &system) != 0 || system.f_type != EXT4_SUPER_MAGIC) return;
  struct stat status {};
  if (fstat(descriptor_.get(), &status) != 0) return;
  range.begin = std::max<Offset>(range.begin, status.st_size);
  if (range.begin < range.end) fallocate(descriptor_.get(), FALLOC_FL_KEEP_SIZE, range.begin, range.end - range.begin);
}

// A client of NFS checks what it has cached of a file whenever it takes a lock there, and may not otherwise.
void Storage::sync() {
  constexpr Offset kLast = std::numeric_limits<Offset>::max();
  RangeLock(*this, {kLast - 1, kLast}, Sharing::kShared).take();
  if (!changed_.exchange(false)) return;
  const trace::Ticks began = trace::now_if_on();
  const bool failed = retry([&] { return fdatasync(descriptor_.get()); }) != 0;
  if (failed && errno != EINVAL) fail_on_file(errno, "flush", path_);  // a device may have nothing to flush
  if (trace::on()) trace::note_since(began, {.kind = trace::Fact::kStorage, .flags = trace::Fact::kOutgoing});
}

void Storage::close() {
  device_path_.reset();
  if (::close(descriptor_.release()) != 0 && errno != EINTR) fail_on_file(errno, "close", path_);
}

}  // namespace baton::file

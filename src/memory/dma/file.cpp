#include "memory/dma/file.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "memory/dma/proof.hpp"
#include "os/folder.hpp"
#include "os/link.hpp"
#include "os/storage_error.hpp"

namespace baton::memory::dma {
namespace {

using device::Route;

constexpr Route kOrdinary{true, "O_DIRECT needs no buffer for main memory"};
constexpr Route kOnlyCached{false, "the file system has no O_DIRECT, so the data passes through the page cache"};
constexpr Route kNotNvme{false, "the file is not on a single NVMe drive, and only those reach device memory"};
constexpr Route kNoPages{false, "Linux lets a drive reach p2pmem, but not a BAR of VFIO's or a dma-buf"};

// Some file systems take O_DIRECT, and then go through the page cache all the same.
bool bypasses_cache(int descriptor, bool is_block_device) {
  struct statfs system {};
  if (is_block_device) return true;
  if (fstatfs(descriptor, &system) == 0 && system.f_type == TMPFS_MAGIC) return false;
#ifdef STATX_DIOALIGN
  struct statx status {};
  if (statx(descriptor, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 && (status.stx_mask & STATX_DIOALIGN) != 0) {
    return status.stx_dio_offset_align != 0;
  }
#endif
  return true;
}

}  // namespace

std::shared_ptr<File> File::open(const std::string& path, int flags) {
  if ((flags & O_APPEND) != 0) fail(Cause::kArgument, "\"{}\" cannot have O_APPEND: descriptors give offsets", path);
  os::Descriptor descriptor(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666));  // a FIFO would block
  if (!descriptor) fail_on_file(errno, "open", path);
  fcntl(descriptor.get(), F_SETFL, 0);
  return std::make_shared<File>(std::move(descriptor), path);
}

File::File(os::Descriptor descriptor, std::string path)
    : path_(std::move(path)), cached_(std::move(descriptor)), access_(fcntl(cached(), F_GETFL) & O_ACCMODE) {
  struct stat status {};
  if (fstat(cached(), &status) != 0) fail_on_file(errno, "examine", path_);
  is_block_device_ = S_ISBLK(status.st_mode);
  if (!is_block_device_ && !S_ISREG(status.st_mode)) {
    fail(Cause::kArgument, "\"{}\" must be a regular file or a block device", path_);
  }
  if (int sector = 0; is_block_device_ && ioctl(cached(), BLKSSZGET, &sector) == 0) {
    unit_ = std::max<std::size_t>(unit_, sector);
  }
  if (bypasses_cache(cached(), is_block_device_)) {
    const std::string same_file = fmt::format("/proc/self/fd/{}", cached());
    const int durability = fcntl(cached(), F_GETFL) & (O_SYNC | O_DSYNC);
    const auto reopen = [&](int access) {
      return os::Descriptor(::open(same_file.c_str(), access | durability | O_DIRECT | O_CLOEXEC));
    };
    if (access_ == O_WRONLY) uncached_ = reopen(O_RDWR);  // to prove writes to a raw drive is to read it
    if (!uncached_) uncached_ = reopen(access_);
  }

  const dev_t number = is_block_device_ ? status.st_rdev : status.st_dev;
  folder_ = fmt::format("/sys/dev/block/{}:{}", major(number), minor(number));
  if (std::string name = os::name_behind(folder_); !name.empty()) drive_ = std::move(name);
}

// A proof speaks for one path to one drive, so arrays and volumes are left out.
std::optional<Route> File::objection_to(const Site& site) const {
  if (!device::peer_dma_allowed()) return device::kForbidden;
  if (site.gpu == nullptr && site.arena->origin.source != device::Source::kPeerMemory) return kNoPages;
  const bool is_partition = access((folder_ + "/partition").c_str(), F_OK) == 0;
  const std::size_t paths = os::names_in_folder(folder_ + (is_partition ? "/../multipath" : "/multipath")).size();
  if (!drive_.starts_with("nvme") || paths > 1) return kNotNvme;
  return std::nullopt;
}

Route File::route(const Site& site, Direction direction) {
  require(direction);
  if (!uncached_) return kOnlyCached;
  if (site.is_host()) return kOrdinary;

  const std::lock_guard lock(mutex_);
  const std::tuple key(site.name(), site.gpu, direction);
  if (const auto known = routes_.find(key); known != routes_.end()) return known->second;
  if (const std::optional<Route> objection = objection_to(site)) return routes_[key] = *objection;
  try {
    if (site.gpu != nullptr && !cufile_) cufile_.emplace(uncached(), *site.gpu);
  } catch (const Error& error) {
    return routes_[key] = device::staged(error.what());
  }
  const Verdict verdict = prove(*this, site, direction);
  return verdict.lasts ? routes_[key] = verdict.route : verdict.route;
}

Offset File::size() const {
  const off_t end = lseek(cached(), 0, SEEK_END);
  if (end < 0) fail_on_file(errno, "find the size of", path_);
  return end;
}

void File::sync() const {
  if (fdatasync(cached()) != 0) fail_on_file(errno, "flush", path_);
}

void File::require(Direction direction) const {
  const bool reading = direction == Direction::kRead;
  if (access_ == (reading ? O_WRONLY : O_RDONLY)) {
    fail(Cause::kArgument, "\"{}\" was not opened for {}", path_, reading ? "reading" : "writing");
  }
}

}  // namespace baton::memory::dma

#include "bench/dma/rig.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <cstring>

#include "memory/copy.hpp"
#include "os/storage_error.hpp"
#include "os/text.hpp"

namespace baton::bench::dma {
namespace {

using memory::dma::File;
using memory::dma::Site;

constexpr std::size_t kPiece = 1 << 20;

void write_all(const File& file, std::span<const std::byte> bytes, std::size_t offset) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file.cached(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0) fail_on_file(errno, "write", file.path());
    bytes = bytes.subspan(written);
    offset += written;
  }
}

// Every block is written, since reading a hole would not reach the drive.
std::shared_ptr<File> make_file(const std::string& folder, std::size_t size) {
  std::string path = folder + "/baton-bench-XXXXXX";
  os::Descriptor descriptor(mkostemp(path.data(), O_CLOEXEC));
  if (!descriptor) fail_on_file(errno, "make a file in", folder);
  unlink(path.c_str());
  auto file = std::make_shared<File>(std::move(descriptor), path);
  if (const int error = posix_fallocate(file->cached(), 0, static_cast<off_t>(size))) {
    fail_on_file(error, fmt::format("find {} bytes for --span in", size), folder);
  }
  std::vector<std::byte> piece(kPiece);
  memory::device::fill_with_test_pattern(piece);
  for (std::size_t at = 0; at < size; at += kPiece)
    write_all(*file, std::span(piece).first(std::min(kPiece, size - at)), at);
  file->sync();
  posix_fadvise(file->cached(), 0, 0, POSIX_FADV_DONTNEED);
  return file;
}

std::shared_ptr<File> open_device(const std::string& path, const std::string& confirmed) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) fail_on_file(errno, "find", path);
  if (!S_ISBLK(status.st_mode)) {
    fail(Cause::kArgument, "\"{}\" is no block device: to measure a file system, name a folder with --folder", path);
  }
  if (confirmed.empty()) return File::open(path, O_RDONLY);
  if (confirmed != path) {
    fail(Cause::kArgument, "--overwrite is \"{}\", but must repeat the device, \"{}\"", confirmed, path);
  }
  try {
    return File::open(path, O_RDWR | O_EXCL);
  } catch (const StorageError& error) {
    if (error.number() != EBUSY) throw;
    fail(Cause::kArgument, "\"{}\" is mounted or otherwise in use, so it is not overwritten", path);
  }
}

}  // namespace

Side Side::in_memory(const std::string& origin, std::size_t size) {
  Side side;
  side.size_ = size;
  const bool is_main = os::lower_case(os::trim(origin)) == "main";
  const std::size_t most = sysconf(_SC_PHYS_PAGES) * memory::device::page_size() / 4;
  if (size > most && (is_main || !memory::device::Origin::parse(origin).is_foreign())) {
    fail(Cause::kNoMemory, "that is over a quarter of main memory");
  }
  if (is_main) {
    side.name_ = "main";
    side.block_ = memory::dma::host_pages(size);
    std::memset(side.block_.get(), 1, size);
  } else {
    side.block_ = memory::device::allocate(memory::device::Origin::parse(origin), size, memory::device::page_size());
    side.name_ = Site::of(side.block_.get(), size).name();
  }
  return side;
}

Side Side::in_storage(const Options& options) {
  Side side;
  side.file_ =
      options.device.empty() ? make_file(options.folder, options.span) : open_device(options.device, options.overwrite);
  side.name_ = options.device.empty() ? "file" : side.file_->drive();
  side.size_ = std::min<std::size_t>(options.span, side.file_->size());
  side.writable_ = options.device.empty() || !options.overwrite.empty();
  return side;
}

std::vector<std::byte> Side::load(std::size_t size) const {
  std::vector<std::byte> bytes(size);
  if (!file_) {
    Site::of(block_.get(), size).load(block_.get(), bytes);
  } else if (pread(file_->cached(), bytes.data(), size, 0) != std::ssize(bytes)) {
    fail_on_file(errno, "read", file_->path());
  } else {
    posix_fadvise(file_->cached(), 0, 0, POSIX_FADV_DONTNEED);  // cached pages would slow O_DIRECT down
  }
  return bytes;
}

void Side::store(const std::vector<std::byte>& bytes) const {
  Site::of(block_.get(), bytes.size()).store(bytes, block_.get());
}

Writers::Writers(int count) {
  constexpr std::size_t kTarget = 32 << 20;
  constexpr std::size_t kSource = 16 << 10;
  for (int writer = 0; writer < count; ++writer) {
    threads_.emplace_back([this, target = std::vector<std::byte>(kTarget)](const std::stop_token& stop) mutable {
      const std::vector<std::byte> source(kSource, std::byte{1});
      ++started_;
      for (std::size_t at = 0; !stop.stop_requested(); at = (at + kSource) % kTarget) {
        memory::stream_part(&target[at], source.data(), kSource);
      }
    });
  }
  while (started_ < count) std::this_thread::yield();
}

}  // namespace baton::bench::dma

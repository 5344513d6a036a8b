#include "memory/dma/proof.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/nvme_ioctl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <system_error>

#include "os/error.hpp"
#include "os/link.hpp"
#include "os/small_file.hpp"
#include "os/text.hpp"

namespace baton::memory::dma {
namespace {

using device::Route;

// NVMe describes more than two pages in another way than fewer.
constexpr std::size_t kUnits = 4;

constexpr Route kNoScratch{false, "there is no device memory for a test pattern: leave 4 pages of it free"};
constexpr Route kNoPattern{false, "a test pattern needs a file of its own: allow writing in the file's folder"};
constexpr Route kNoCompare{false,
                           "writes to a raw drive are proved with NVMe's Compare command, which is not possible here: "
                           "use a file on it, or get CAP_SYS_ADMIN"};

// In the same file system as `file`, and gone when it is closed. Empty if it cannot be made.
os::Descriptor nameless_file_beside(int file) {
  const std::string path = os::link_target(fmt::format("/proc/self/fd/{}", file));
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  os::Descriptor made(open(folder.c_str(), O_TMPFILE | O_RDWR | O_DIRECT | O_CLOEXEC, 0600));
  struct stat mine {};
  struct stat its {};
  const bool beside = made && fstat(made.get(), &mine) == 0 && fstat(file, &its) == 0 && mine.st_dev == its.st_dev;
  return beside ? std::move(made) : os::Descriptor();
}

class Trial {
 public:
  Trial(const File& file, const Site& site)
      : file_(file),
        site_(site),
        size_(kUnits * file.unit()),
        scratch_(site.scratch(size_)),
        host_(host_pages(2 * size_)),
        expected_(host_.get(), size_),
        found_(host_.get() + size_, size_) {}

  Verdict run(Direction direction) {
    if (!scratch_) return {kNoScratch, false};
    if (file_.is_block_device()) return direction == Direction::kRead ? read_what_is_there() : have_it_compared();
    if (const os::Descriptor own = nameless_file_beside(file_.cached())) {
      device::fill_with_test_pattern(expected_);
      if (pwrite(own.get(), expected_.data(), size_, 0) == std::ssize(expected_)) return use(own.get(), direction);
    }
    return direction == Direction::kRead ? read_what_is_there() : Verdict{kNoPattern, false};
  }

 private:
  // The file holds the expected bytes.
  Verdict use(int own, Direction direction) {
    std::optional<CuFile> cufile;
    if (site_.gpu != nullptr) cufile.emplace(own, *site_.gpu);
    if (direction == Direction::kRead) return {read(own, cufile ? &*cufile : nullptr, 0)};

    device::fill_with_test_pattern(expected_);
    site_.store(expected_, scratch_.get());
    const std::int64_t result = move(own, cufile ? &*cufile : nullptr, Direction::kWrite, 0);
    return {judge(result, fetch(own, 0, found_) && std::ranges::equal(expected_, found_))};
  }

  // A file system fills in the zeros of a hole by itself, so zeros prove nothing there.
  Verdict read_what_is_there() {
    const bool raw = file_.is_block_device();
    const Offset data = raw ? 0 : std::max<Offset>(lseek(file_.uncached(), 0, SEEK_DATA), 0);
    const Offset offset = data - data % static_cast<Offset>(file_.unit());
    if (!fetch(file_.uncached(), offset, expected_) ||
        (!raw && std::ranges::count(expected_, std::byte{0}) == std::ssize(expected_))) {
      return {kNoPattern, false};
    }
    return {read(file_.uncached(), site_.gpu != nullptr ? &file_.cufile() : nullptr, offset)};
  }

  // The drive fetches the scratch memory just as for a write. It must find a copy of its first blocks equal, and a copy
  // with one bit changed unequal.
  Verdict have_it_compared() {
    constexpr int kMiscompare = 0x285;
    if (site_.gpu != nullptr) return {{false, "cuFile's writes to a raw drive cannot be proved: use a file on it"}};
    if (!fetch(file_.uncached(), 0, expected_) || compare(expected_.data()) != 0) return {kNoCompare};
    site_.store(expected_, scratch_.get());
    const int same = compare(scratch_.get());
    if (same < 0) return {judge(same, false)};
    expected_.back() ^= std::byte{1};
    site_.store(expected_, scratch_.get());
    return {judge(std::ssize(expected_), same == 0 && compare(scratch_.get()) == kMiscompare)};
  }

  // Returns NVMe's status, or minus an errno.
  int compare(const std::byte* memory) const {
    constexpr std::uint8_t kCompare = 0x05;
    constexpr int kStatusBits = 0x7ff;
    const int drive = file_.uncached();
    int sector = 0;
    const int space = ioctl(drive, NVME_IOCTL_ID);
    if (space < 0 || ioctl(drive, BLKSSZGET, &sector) != 0) return -errno;
    const std::int64_t start =
        os::parse_integer(os::read_small_file(file_.folder() + "/start").value_or("")).value_or(0);
    const std::uint64_t first = start * 512 / sector;  // sysfs places a partition in units of 512 bytes
    nvme_passthru_cmd command{};
    command.opcode = kCompare;
    command.nsid = space;
    command.addr = reinterpret_cast<std::uintptr_t>(memory);
    command.data_len = size_;
    command.cdw10 = static_cast<std::uint32_t>(first);
    command.cdw11 = first >> 32;
    command.cdw12 = size_ / sector - 1;
    const int status = ioctl(drive, NVME_IOCTL_IO_CMD, &command);
    return status < 0 ? -errno : status & kStatusBits;
  }

  // Every bit of the scratch memory must be turned over.
  Route read(int descriptor, const CuFile* cufile, Offset offset) {
    std::ranges::transform(expected_, found_.begin(), [](std::byte byte) { return ~byte; });
    site_.store(found_, scratch_.get());
    const std::int64_t result = move(descriptor, cufile, Direction::kRead, offset);
    site_.load(scratch_.get(), found_);
    return judge(result, std::ranges::equal(expected_, found_));
  }

  static bool fetch(int descriptor, Offset offset, std::span<std::byte> to) {
    return pread(descriptor, to.data(), to.size(), offset) == std::ssize(to);
  }

  // By the route on trial. Returns a count, or minus an errno.
  std::int64_t move(int descriptor, const CuFile* cufile, Direction direction, Offset offset) const {
    if (cufile != nullptr) return cufile->move(*site_.gpu, direction, offset, {scratch_.get(), size_});
    const ssize_t result = direction == Direction::kRead ? pread(descriptor, scratch_.get(), size_, offset)
                                                         : pwrite(descriptor, scratch_.get(), size_, offset);
    return result < 0 ? -errno : result;
  }

  [[nodiscard]] Route judge(std::int64_t result, bool arrived) const {
    if (result < 0) {
      return device::staged(fmt::format(
          "the kernel refuses DMA between {} and {} ({}): put both below one PCIe switch; `baton topo` tells more",
          file_.drive(), site_.name(), std::generic_category().message(static_cast<int>(-result))));
    }
    if (result == std::ssize(expected_) && arrived) return device::kProved;
    return device::staged(fmt::format(
        "a test pattern between {} and {} arrived changed: if an IOMMU translates their addresses, boot with iommu=pt",
        file_.drive(), site_.name()));
  }

  const File& file_;
  const Site& site_;
  std::size_t size_;
  device::Block scratch_;
  device::Block host_;
  std::span<std::byte> expected_;
  std::span<std::byte> found_;
};

}  // namespace

Verdict prove(const File& file, const Site& site, Direction direction) {
  try {
    return Trial(file, site).run(direction);
  } catch (const Error& error) {
    if (error.cause() != Cause::kUnsupported) throw;
    return {device::staged(error.what())};
  }
}

}  // namespace baton::memory::dma

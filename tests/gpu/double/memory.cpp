#include "gpu/double/memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace baton::driver_double {
namespace {

constexpr std::size_t kSpace = 4 * Memory::kCapacity;
constexpr std::size_t kGranule = 64 << 10;

struct Handle {
  pid_t process;
  int file;
  ino_t inode;
  std::size_t size;
  int device;
};

ino_t inode_of(int file) {
  struct stat facts {};
  return fstat(file, &facts) == 0 ? facts.st_ino : 0;
}

std::byte* map(void* at, std::size_t size, int access, int flags, int file = -1) {
  return static_cast<std::byte*>(mmap(at, size, access, flags | MAP_NORESERVE, file, 0));
}

}  // namespace

Memory::Memory() : space_(map(nullptr, kSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS)) {}

bool Memory::in_device_space(const void* address) const { return address >= space_ && address < space_ + kSpace; }

// Like the real driver, this gives a freed address out again at once.
std::byte* Memory::first_fit(std::size_t size) const {
  std::byte* start = space_;
  for (auto next = ranges_.lower_bound(space_); next != ranges_.end() && next->first <= start + size; ++next) {
    start = next->second.start + (next->second.size / kGranule + 1) * kGranule;
  }
  return start;
}

Result Memory::add(Range range, void** address) {
  const std::lock_guard guard(mutex_);
  if (range.size == 0) return Result::kInvalidValue;
  if (range.origin == Origin::kRegistered) {
    if (ranges_.contains(range.start)) return Result::kInvalidValue;
    range.bytes = range.start;
  } else if (range.origin == Origin::kPinned || range.origin == Origin::kManaged) {
    range.start = range.bytes = map(nullptr, range.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  } else {
    if (range.origin != Origin::kImported) {
      if (used_ + range.size > kCapacity) return Result::kOutOfMemory;
      range.file = memfd_create("device", MFD_CLOEXEC);
      if (ftruncate(range.file, static_cast<off_t>(range.size)) != 0) return Result::kOutOfMemory;
    }
    used_ += range.size;
    range.start = first_fit(range.size);
    range.bytes = map(nullptr, range.size, PROT_READ | PROT_WRITE, MAP_SHARED, range.file);
  }
  range.id = ++ids_;
  ranges_[range.start] = range;
  *address = range.start;
  return Result::kSuccess;
}

Result Memory::remove(const void* start) {
  const std::lock_guard guard(mutex_);
  const auto entry = ranges_.extract(static_cast<const std::byte*>(start));
  if (!entry) return Result::kInvalidValue;
  const Range& range = entry.mapped();
  if (range.origin != Origin::kRegistered) munmap(range.bytes, range.size);
  if (range.file >= 0) {
    close(range.file);
    used_ -= range.size;
  }
  return Result::kSuccess;
}

void Memory::remove_all_of(ContextHandle context) {
  std::vector<const void*> starts;
  {
    const std::lock_guard guard(mutex_);
    for (const auto& [start, range] : ranges_) {
      if (range.context == context) starts.push_back(start);
    }
  }
  for (const void* start : starts) remove(start);
}

std::optional<Range> Memory::find(const void* address) {
  const std::lock_guard guard(mutex_);
  const auto after = ranges_.upper_bound(static_cast<const std::byte*>(address));
  if (after == ranges_.begin()) return std::nullopt;
  const Range& range = std::prev(after)->second;
  return address < range.start + range.size ? std::optional(range) : std::nullopt;
}

Result Memory::make_synchronous(const void* start) {
  const std::lock_guard guard(mutex_);
  ranges_.at(static_cast<const std::byte*>(start)).synchronous = true;
  return Result::kSuccess;
}

std::size_t Memory::free_bytes() {
  const std::lock_guard guard(mutex_);
  return used_ < kCapacity ? kCapacity - used_ : 0;
}

Result Memory::export_to(IpcHandle& handle, const void* start) {
  const std::optional<Range> range = find(start);
  if (!range || range->origin != Origin::kPlain) return Result::kInvalidValue;
  const Handle contents{getpid(), range->file, inode_of(range->file), range->size, range->device};
  std::memcpy(handle.data(), &contents, sizeof contents);
  return Result::kSuccess;
}

Result Memory::import_from(const IpcHandle& handle, ContextHandle context, int device, void** address) {
  Handle contents{};
  std::memcpy(&contents, handle.data(), sizeof contents);
  if (contents.process == getpid()) return Result::kInvalidContext;
  if (contents.device != device && std::getenv("DOUBLE_NO_PEER_ACCESS") != nullptr) return Result::kNotSupported;
  const std::string path = "/proc/" + std::to_string(contents.process) + "/fd/" + std::to_string(contents.file);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (inode_of(file) != contents.inode) {
    if (file >= 0) close(file);
    return Result::kInvalidValue;
  }
  return add({.size = contents.size, .origin = Origin::kImported, .context = context, .device = device, .file = file},
             address);
}

std::byte* Memory::reach(const void* address, std::size_t size) {
  const std::optional<Range> range = find(address);
  if (!range) return nullptr;
  const std::size_t offset = static_cast<const std::byte*>(address) - range->start;
  return offset + size <= range->size ? range->bytes + offset : nullptr;
}

}  // namespace baton::driver_double

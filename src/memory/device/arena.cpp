#include "memory/device/arena.hpp"

#include <fcntl.h>
#include <linux/dma-heap.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>

#include <algorithm>
#include <bit>

#include "memory/cuda/context.hpp"
#include "memory/device/vfio.hpp"
#include "os/error.hpp"
#include "os/folder.hpp"
#include "os/mapping.hpp"
#include "os/small_file.hpp"
#include "os/text.hpp"

namespace baton::memory::device {
namespace {

// Small blocks share an arena of this size. Peer memory is scarce and shared by all processes, so it is not more.
constexpr std::size_t kLeastArena = 1 << 20;

std::optional<std::int64_t> number_in(const std::string& path) {
  return os::parse_integer(os::read_small_file(path).value_or(""));
}

std::shared_ptr<void> own_mapping(void* start, std::size_t size) {
  if (start == MAP_FAILED) return nullptr;
  return {start, [size](void* mapped) { munmap(mapped, size); }};
}

Arena mapped_arena(const Origin& origin, void* start, std::size_t size, std::shared_ptr<void> mapping) {
  return {origin, {static_cast<std::byte*>(start), size}, {}, std::move(mapping)};
}

// The kernel would grant more, and then kill some process.
void require_main_memory(std::size_t size) {
  struct sysinfo machine {};
  sysinfo(&machine);
  const std::size_t most = machine.totalram * machine.mem_unit;
  if (size > most) fail(Cause::kNoMemory, "{} bytes were asked for, but the machine has {}", size, most);
}

// Reserved pages if there are enough, and otherwise transparent ones.
Arena open_huge_pages(const Origin& origin, std::size_t size) {
  require_main_memory(size);
  const std::string settings = "/sys/kernel/mm/transparent_hugepage/";
  const std::size_t huge = number_in(settings + "hpage_pmd_size").value_or(2 << 20);
  size = os::round_up(size, huge);
  const auto map = [](std::size_t bytes, int flags) {
    return own_mapping(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0), bytes);
  };
  if (const auto reserved = map(size, MAP_HUGETLB | std::countr_zero(huge) << MAP_HUGE_SHIFT)) {
    return mapped_arena(origin, reserved.get(), size, reserved);
  }
  if (os::read_small_file(settings + "enabled").value_or("[never]").find("[never]") != std::string::npos) {
    fail(Cause::kNoMemory,
         "there are no {} free huge pages: raise vm.nr_hugepages with sysctl, or write madvise to {}enabled",
         size / huge, settings);
  }
  const auto mapping = map(size + huge, 0);
  if (!mapping) fail_with_errno(fmt::format("cannot map {} bytes of huge pages", size));
  auto* start = reinterpret_cast<void*>(os::round_up(reinterpret_cast<std::uintptr_t>(mapping.get()), huge));
  madvise(start, size, MADV_HUGEPAGE);
  return mapped_arena(origin, start, size, mapping);
}

constexpr std::string_view kPeerMemoryNeeds =
    "that takes an NVMe drive with a controller memory buffer, and Linux 6.2 or later with CONFIG_PCI_P2PDMA";

std::string first_with_peer_memory() {
  std::vector<std::string> addresses = os::names_in_folder(std::string(kPciDevices));
  std::ranges::sort(addresses);
  for (const std::string& address : addresses) {
    if (number_in(fmt::format("{}/{}/p2pmem/size", kPciDevices, address)).value_or(0) > 0) return address;
  }
  fail(Cause::kUnsupported, "no PCI device offers p2pmem: {}", kPeerMemoryNeeds);
}

Arena open_peer_memory(const Origin& origin, std::size_t size) {
  const std::string folder = pci_folder(origin.device) + "/p2pmem/";
  const os::Descriptor pool =
      open_device(folder + "allocate", fmt::format("it offers no p2pmem: {}", kPeerMemoryNeeds));
  for (const std::size_t bytes : {std::max(size, kLeastArena), size}) {
    if (const auto mapping = map_device(pool.get(), 0, bytes))
      return mapped_arena(origin, mapping.get(), bytes, mapping);
  }
  if (errno != ENOMEM) fail_with_errno("cannot map " + origin.name());
  fail(Cause::kNoMemory, "{} has no {} adjacent bytes: of its {}, all processes together leave {} free", origin.name(),
       size, number_in(folder + "size").value_or(0), number_in(folder + "available").value_or(0));
}

os::Descriptor from_heap(const std::string& heap, std::size_t size) {
  require_main_memory(size);
  const os::Descriptor device = open_device(
      "/dev/dma_heap/" + heap, "name a heap that is in that folder; the kernel needs CONFIG_DMABUF_HEAPS_SYSTEM");
  dma_heap_allocation_data wanted{.len = size, .fd = 0, .fd_flags = O_RDWR | O_CLOEXEC, .heap_flags = 0};
  if (ioctl(device.get(), DMA_HEAP_IOCTL_ALLOC, &wanted) != 0) {
    fail_with_errno(fmt::format("the dma-buf heap '{}' does not give {} bytes", heap, size));
  }
  return os::Descriptor(static_cast<int>(wanted.fd));
}

os::Descriptor from_program(int descriptor, std::size_t size) {
  struct statfs system {};
  if (fstatfs(descriptor, &system) != 0 || system.f_type != DMA_BUF_MAGIC) {
    fail(Cause::kArgument, "descriptor {} is not an open dma-buf", descriptor);
  }
  if (const off_t has = lseek(descriptor, 0, SEEK_END); std::cmp_less(has, size)) {
    fail(Cause::kArgument, "{} bytes were asked for, but the dma-buf {} has {}", size, descriptor, has);
  }
  os::Descriptor copy(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  if (!copy) fail_with_errno("cannot keep the dma-buf open");
  return copy;
}

Arena open_dma_buf(const Origin& origin, std::size_t size) {
  if (origin.number < 0) size = std::max(size, kLeastArena);
  os::Descriptor buffer = origin.number < 0 ? from_heap(origin.device, size) : from_program(origin.number, size);
  const auto mapping = map_device(buffer.get(), 0, size);
  if (!mapping) fail_with_errno(origin.name() + " must be exported with O_RDWR by a driver that lets it be mapped");
  return {origin, {static_cast<std::byte*>(mapping.get()), size}, std::move(buffer), mapping};
}

// To ask for CUDA's memory is to ask for its driver.
cuda::Context& context_for(int gpu) {
  if (!devices_enabled()) fail(Cause::kUnsupported, "CUDA's memory was asked for, but BATON_GPU is off");
  if (cuda::Context* current = gpu < 0 ? cuda::Context::current() : nullptr) return *current;
  return cuda::Context::of_device(std::max(gpu, 0));
}

Arena open_cuda(const Origin& origin, std::size_t size) {
  cuda::Context& context = context_for(origin.number);
  const bool on_gpu = origin.source == Source::kCuda;
  const auto block = std::make_shared<cuda::Block>((on_gpu ? context.scratch() : context.pinned()).take(size));
  return {origin, {block->data(), size, on_gpu ? Kind::kDevice : Kind::kHost}, {}, block};
}

}  // namespace

std::size_t page_size() { return getpagesize(); }

Origin resolve(Origin origin) {
  if (!origin.device.empty() || origin.number >= 0) return origin;
  if (origin.source == Source::kPeerMemory) origin.device = first_with_peer_memory();
  if (origin.source == Source::kDmaBuf) origin.device = "system";
  return origin;
}

// CUDA's blocks come from the pools of their contexts.
bool is_indivisible(const Origin& origin) {
  return origin.source == Source::kCuda || origin.source == Source::kPinned ||
         (origin.source == Source::kDmaBuf && origin.number >= 0);
}

Arena open_arena(const Origin& origin, std::size_t size) {
  size = os::round_up(size, page_size());
  switch (origin.source) {
    case Source::kHugePages:
      return open_huge_pages(origin, size);
    case Source::kPeerMemory:
      return open_peer_memory(origin, size);
    case Source::kBar:
      return Vfio::of(origin.device).open_memory(origin);
    case Source::kDmaBuf:
      return open_dma_buf(origin, size);
    case Source::kCuda:
    case Source::kPinned:
      break;
  }
  return open_cuda(origin, size);
}

std::shared_ptr<void> map_device(int descriptor, std::uint64_t offset, std::size_t size) {
  auto mapping = own_mapping(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, static_cast<off_t>(offset)), size);
  if (mapping) madvise(mapping.get(), size, MADV_DONTFORK);
  return mapping;
}

os::Descriptor open_device(const std::string& path, std::string_view advice) {
  os::Descriptor device(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (device) return device;
  const int error = errno;
  if (error == EACCES || error == EPERM)
    advice = "give this user read and write access to it, with chown or a udev rule";
  if (error == EROFS) advice = "mount its file system writable";
  if (error == EBUSY) advice = "one process at a time can have it, so let one rank use it";
  fail(Cause::kSystem, "cannot open {} ({}): {}", path, std::generic_category().message(error), advice);
}

}  // namespace baton::memory::device

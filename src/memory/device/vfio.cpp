#include "memory/device/vfio.hpp"

#include <fcntl.h>
#include <linux/pci_regs.h>
#include <linux/vfio.h>
#include <sys/ioctl.h>

#include <map>

#include "memory/free_list.hpp"
#include "os/error.hpp"
#include "os/link.hpp"

namespace baton::memory::device {
namespace {

// VFIO_DEVICE_FEATURE_DMA_BUF with one range, which older headers lack.
struct DmaBufRequest {
  static constexpr std::uint32_t kFeature = 11;

  std::uint32_t argsz = sizeof(DmaBufRequest);
  std::uint32_t operation = VFIO_DEVICE_FEATURE_GET | kFeature;
  std::uint32_t region = 0;
  std::uint32_t open_flags = O_RDWR | O_CLOEXEC;
  std::uint32_t flags = 0;
  std::uint32_t ranges = 1;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

// The answer to an ioctl, with the chain of capabilities that follows it.
template <class Head>
struct Answer {
  Answer() { head.argsz = sizeof *this; }

  [[nodiscard]] const vfio_info_cap_header* find(std::uint16_t id) const {
    for (std::uint32_t at = head.cap_offset; at != 0;) {
      const auto* found = reinterpret_cast<const vfio_info_cap_header*>(reinterpret_cast<const char*>(this) + at);
      if (found->id == id) return found;
      at = found->next;
    }
    return nullptr;
  }

  Head head{};
  std::array<std::uint64_t, 512> room{};
};

Answer<vfio_region_info> describe(const os::Descriptor& device, int region) {
  Answer<vfio_region_info> answer;
  answer.head.index = region;
  if (ioctl(device.get(), VFIO_DEVICE_GET_REGION_INFO, &answer) != 0) fail_with_errno("VFIO cannot describe a BAR");
  return answer;
}

std::string group_number(const std::string& address) {
  const std::string folder = pci_folder(address);
  std::string number = os::name_behind(folder + "/iommu_group");
  if (number.empty()) {
    fail(Cause::kUnsupported,
         "{} is behind no IOMMU, which VFIO needs: turn that on in the firmware, and on Intel boot with intel_iommu=on",
         address);
  }
  if (const std::string driver = os::name_behind(folder + "/driver"); driver.find("vfio") == std::string::npos) {
    fail(Cause::kUnsupported, "{} has {}, but must be bound to vfio-pci: driverctl set-override {} vfio-pci", address,
         driver.empty() ? "no driver" : "the driver " + driver, address);
  }
  return number;
}

}  // namespace

// Devices that the IOMMU cannot tell apart, and their space of addresses.
struct Vfio::Group {
  explicit Group(const std::string& number)
      : container(open_device("/dev/vfio/vfio", "load the module vfio-pci")),
        file(open_device("/dev/vfio/" + number, "pass it to the container")) {
    const int space = container.get();
    if (ioctl(file.get(), VFIO_GROUP_SET_CONTAINER, &space) != 0) {
      fail_with_errno(fmt::format("bind every device in /sys/kernel/iommu_groups/{}/devices to vfio-pci", number));
    }
    if (ioctl(space, VFIO_SET_IOMMU, VFIO_TYPE1v2_IOMMU) != 0) {
      fail_with_errno("VFIO needs the module vfio_iommu_type1, and interrupt remapping to be on in the firmware");
    }
    Answer<vfio_iommu_type1_info> answer;
    if (ioctl(space, VFIO_IOMMU_GET_INFO, &answer) != 0) fail_with_errno("VFIO cannot describe the IOMMU");
    const auto* usable = reinterpret_cast<const vfio_iommu_type1_info_cap_iova_range*>(
        answer.find(VFIO_IOMMU_TYPE1_INFO_CAP_IOVA_RANGE));
    if (usable == nullptr) fail(Cause::kUnsupported, "VFIO lists no usable addresses: that takes Linux 5.4 or later");
    for (const vfio_iova_range& range : std::span(usable->iova_ranges, usable->nr_iovas)) {
      const std::uint64_t first = std::max<std::uint64_t>(range.start, page_size());  // so that 0 stays a mistake
      if (first < range.end) addresses.add({first, range.end - first + 1});
    }
  }

  // The caller holds the lock of Vfio::of().
  static Group& of(const std::string& address) {
    static auto& groups = *new std::map<std::string, Group>;
    const std::string number = group_number(address);
    return groups.try_emplace(number, number).first->second;
  }

  os::Descriptor container;
  os::Descriptor file;
  std::mutex mutex;
  FreeList addresses;
};

Vfio& Vfio::of(const std::string& address) {
  static std::mutex mutex;
  static auto& devices = *new std::map<std::string, Vfio*>;
  const std::lock_guard lock(mutex);
  if (!devices.contains(address)) devices.emplace(address, new Vfio(address));
  return *devices.at(address);
}

Vfio::Vfio(const std::string& address)
    : address_(address),
      group_(Group::of(address)),
      device_(ioctl(group_.file.get(), VFIO_GROUP_GET_DEVICE_FD, address.c_str())) {
  if (!device_) fail_with_errno("VFIO cannot open " + address);
}

std::span<std::byte> Vfio::bar(int number) {
  const auto can_map = [&](int bar) { return (describe(device_, bar).head.flags & VFIO_REGION_INFO_FLAG_MMAP) != 0; };
  if (number < 0 || number >= std::ssize(bars_) || !can_map(number)) {
    std::string others;
    for (int other = 0; other < std::ssize(bars_); ++other) {
      if (can_map(other)) others += fmt::format("; BAR {} has {} bytes", other, describe(device_, other).head.size);
    }
    fail(Cause::kArgument, "{} has no BAR {} that can be mapped{}", address_, number, others);
  }
  const vfio_region_info region = describe(device_, number).head;
  const std::lock_guard lock(group_.mutex);
  std::shared_ptr<void>& mapping = bars_[number];
  if (!mapping) mapping = map_device(device_.get(), region.offset, region.size);
  if (!mapping) fail_with_errno(fmt::format("cannot map BAR {} of {}", number, address_));
  return {static_cast<std::byte*>(mapping.get()), region.size};
}

Arena Vfio::open_memory(const Origin& origin) {
  const std::span<std::byte> memory = bar(origin.number);
  if (describe(device_, origin.number).find(VFIO_REGION_INFO_CAP_MSIX_MAPPABLE) != nullptr) {
    fail(Cause::kArgument, "BAR {} of {} holds its table of interrupts: name a BAR that is plain memory", origin.number,
         address_);
  }
  DmaBufRequest request{.region = static_cast<std::uint32_t>(origin.number), .length = memory.size()};
  return {
      origin, {memory.data(), memory.size()}, os::Descriptor(ioctl(device_.get(), VFIO_DEVICE_FEATURE, &request)), {}};
}

void Vfio::allow_dma() {
  const auto at = static_cast<off_t>(describe(device_, VFIO_PCI_CONFIG_REGION_INDEX).head.offset + PCI_COMMAND);
  std::uint8_t command = 0;
  const bool known = pread(device_.get(), &command, 1, at) == 1;
  command |= PCI_COMMAND_MASTER;
  if (!known || pwrite(device_.get(), &command, 1, at) != 1) fail_with_errno("cannot turn on the DMA of " + address_);
}

std::uint64_t Vfio::map_for_dma(std::span<std::byte> memory) {
  const auto start = reinterpret_cast<std::uintptr_t>(memory.data());
  if (memory.empty() || (start | memory.size()) % page_size() != 0) {
    fail(Cause::kArgument,
         "an IOMMU maps whole pages: the address {:#x} and the size {} must be positive multiples of {}", start,
         memory.size(), page_size());
  }
  if (kind_of(memory.data()) != Kind::kHost) fail(Cause::kUnsupported, "VFIO cannot map CUDA's device memory");
  const std::lock_guard lock(group_.mutex);
  allow_dma();
  const auto range = group_.addresses.take(memory.size(), page_size());
  if (!range) fail(Cause::kNoMemory, "{} has no {} free addresses: unmap something", address_, memory.size());
  vfio_iommu_type1_dma_map request{sizeof request, VFIO_DMA_MAP_FLAG_READ | VFIO_DMA_MAP_FLAG_WRITE, start,
                                   range->start, range->size};
  if (ioctl(group_.container.get(), VFIO_IOMMU_MAP_DMA, &request) == 0) return range->start;
  const int error = errno;
  group_.addresses.add(*range);
  const char* advice = error == ENOMEM   ? "raise the limit of locked memory, `ulimit -l`"
                       : error == ENOSPC ? "use fewer mappings, or raise vfio_iommu_type1.dma_entry_limit"
                                         : "it must be writable host memory or a BAR of VFIO's";
  fail(Cause::kSystem, "{} cannot be given {} bytes at {:#x} ({}): {}", address_, memory.size(), start,
       std::generic_category().message(error), advice);
}

void Vfio::unmap(std::uint64_t address, std::size_t size) {
  vfio_iommu_type1_dma_unmap request{};
  request.argsz = sizeof request;
  request.iova = address;
  request.size = size;
  const std::lock_guard lock(group_.mutex);
  if (ioctl(group_.container.get(), VFIO_IOMMU_UNMAP_DMA, &request) == 0) group_.addresses.add({address, size});
}

}  // namespace baton::memory::device

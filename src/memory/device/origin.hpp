// The names of places that memory can come from, such as "p2pmem:0000:01:00.0".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace baton::memory::device {

enum class Source : std::uint8_t {
  kHugePages,
  kPeerMemory,  // what a driver has given to the kernel's pool for peer-to-peer DMA
  kBar,         // of a device that is bound to vfio-pci
  kDmaBuf,
  kCuda,
  kPinned,  // host memory that CUDA's copy engines can reach
};

struct Origin {
  // Ignores letter case and surrounding blanks. Throws an Error that lists the forms.
  static Origin parse(std::string_view text);
  [[nodiscard]] std::string name() const;

  // Whether the memory may lie outside main memory, where the kernel cannot pin it as it does a program's.
  [[nodiscard]] bool is_foreign() const { return source != Source::kHugePages && source != Source::kPinned; }

  Source source = Source::kHugePages;
  std::string device;  // a PCI address or a dma-buf heap; empty if none was named
  int number = -1;     // of the BAR, the dma-buf's descriptor, or the GPU; -1 if none was named
};

inline constexpr std::string_view kPciDevices = "/sys/bus/pci/devices";

// As sysfs spells it. The domain may be left out. Throws if it is malformed.
std::string pci_address(std::string_view text);
// The device's folder in sysfs. Throws if there is no such device.
std::string pci_folder(const std::string& address);

}  // namespace baton::memory::device

#include "memory/device/origin.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>

#include "os/error.hpp"
#include "os/text.hpp"

namespace baton::memory::device {
namespace {

// In the order of Source.
constexpr std::array<std::string_view, 6> kNames = {"huge", "p2pmem", "vfio", "dma-buf", "cuda", "pinned"};
constexpr int kLastBar = 5;

}  // namespace

Origin Origin::parse(std::string_view text) {
  text = os::trim(text);
  const auto require = [&](bool holds) {
    if (holds) return;
    fail(Cause::kArgument,
         "the memory is '{}', but must be huge, p2pmem[:ADDRESS], vfio:ADDRESS/BAR with a BAR from 0 to 5, "
         "dma-buf[:HEAP], dma-buf:DESCRIPTOR, cuda[:GPU] or pinned[:GPU]",
         text);
  };
  const auto number_up_to = [&](std::string_view digits, int most) {
    const std::int64_t number = os::parse_integer(digits).value_or(-1);
    require(number >= 0 && number <= most);
    return static_cast<int>(number);
  };

  const std::size_t colon = std::min(text.find(':'), text.size());
  const auto* named = std::ranges::find(kNames, os::lower_case(os::trim(text.substr(0, colon))));
  require(named != kNames.end());
  Origin origin;
  origin.source = static_cast<Source>(named - kNames.begin());
  if (colon == text.size() && origin.source != Source::kBar) return origin;

  const std::string_view rest = os::trim(text.substr(std::min(colon + 1, text.size())));
  const std::size_t slash = rest.find('/');
  require(!rest.empty() && origin.source != Source::kHugePages &&
          (slash != std::string_view::npos) == (origin.source == Source::kBar));
  if (origin.source == Source::kPeerMemory || origin.source == Source::kBar) {
    origin.device = pci_address(rest.substr(0, slash));
    if (origin.source == Source::kBar) origin.number = number_up_to(rest.substr(slash + 1), kLastBar);
  } else if (origin.source == Source::kDmaBuf && !os::parse_integer(rest)) {
    origin.device = rest;
  } else {
    origin.number = number_up_to(rest, INT_MAX);
  }
  return origin;
}

std::string Origin::name() const {
  std::string text(kNames[static_cast<std::size_t>(source)]);
  if (!device.empty()) text += ":" + device;
  if (number >= 0) text += fmt::format("{}{}", device.empty() ? ':' : '/', number);
  return text;
}

std::string pci_address(std::string_view text) {
  std::string address = os::lower_case(os::trim(text));
  if (std::ranges::count(address, ':') == 1) address.insert(0, "0000:");
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned slot = 0;
  unsigned function = 0;
  char more = 0;
  if (address.find_first_not_of("0123456789abcdef:.") != std::string::npos ||
      std::sscanf(address.c_str(), "%8x:%2x:%2x.%1x%c", &domain, &bus, &slot, &function, &more) != 4) {
    fail(Cause::kArgument, "'{}' is no PCI address: write it as `baton topo` does, such as 0000:01:00.0", text);
  }
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, slot, function);
}

std::string pci_folder(const std::string& address) {
  std::string folder = fmt::format("{}/{}", kPciDevices, address);
  if (access(folder.c_str(), F_OK) != 0) {
    fail(Cause::kArgument, "there is no PCI device {}: `baton topo` lists those of this machine", address);
  }
  return folder;
}

}  // namespace baton::memory::device

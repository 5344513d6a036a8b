#include "topo/peers.hpp"

#include <linux/pci_regs.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "memory/device/origin.hpp"
#include "os/hwloc.hpp"
#include "os/link.hpp"
#include "os/small_file.hpp"
#include "os/text.hpp"

namespace baton::topo {
namespace {

std::string_view info_of(hwloc_obj_t object, std::string_view name) {
  for (const hwloc_info_s& info : std::span(object->infos, object->infos_count)) {
    if (info.name == name) return info.value;
  }
  return {};
}

bool is_host_bridge(hwloc_obj_t object) {
  return object->type == HWLOC_OBJ_BRIDGE && object->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST;
}

// The device, and then the bridges above it, without the host's.
std::vector<hwloc_obj_t> way_up(hwloc_obj_t device) {
  std::vector<hwloc_obj_t> way{device};
  while (way.back()->parent->type == HWLOC_OBJ_BRIDGE && !is_host_bridge(way.back()->parent)) {
    way.push_back(way.back()->parent);
  }
  return way;
}

// Linux knows Intel's host bridges by the first device on their bus.
bool intel_forwards(hwloc_obj_t host_bridge, bool within_one) {
  constexpr unsigned kIntel = 0x8086;
  constexpr std::array<unsigned, 4> kWithinOne = {0x3c00, 0x3c01, 0x2f00, 0x2f01};
  constexpr std::array<unsigned, 6> kBetweenAny = {0x2020, 0x2030, 0x2031, 0x2032, 0x2033, 0x09a2};
  hwloc_obj_t first = host_bridge->io_first_child;
  if (first == nullptr || first->attr->pcidev.vendor_id != kIntel) return false;
  const unsigned id = first->attr->pcidev.device_id;
  return std::ranges::count(kBetweenAny, id) != 0 || (within_one && std::ranges::count(kWithinOne, id) != 0);
}

}  // namespace

// A bridge's attributes begin with those of a device.
std::string address_of(hwloc_obj_t device) {
  const auto& pci = device->attr->pcidev;
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func);
}

Machine::Machine(hwloc_topology_t topology) : is_this_one_(BATON_HWLOC(topology_is_thissystem)(topology) != 0) {
  constexpr int kFirstZenFamily = 0x17;
  const int depth = BATON_HWLOC(get_type_depth)(topology, HWLOC_OBJ_PACKAGE);
  if (hwloc_obj_t package = BATON_HWLOC(get_obj_by_depth)(topology, depth, 0)) {
    is_zen_ = info_of(package, "CPUVendor") == "AuthenticAMD" &&
              os::parse_integer(info_of(package, "CPUFamilyNumber")).value_or(0) >= kFirstZenFamily;
  }
}

std::string Machine::file_of(hwloc_obj_t device, const char* name) const {
  return is_this_one_ ? fmt::format("{}/{}/{}", memory::device::kPciDevices, address_of(device), name) : "";
}

std::string Machine::driver_of(hwloc_obj_t device) const { return os::name_behind(file_of(device, "driver")); }

std::int64_t Machine::peer_memory_of(hwloc_obj_t device) const {
  return os::parse_integer(os::read_small_file(file_of(device, "p2pmem/size")).value_or("")).value_or(0);
}

bool Machine::is_translated(hwloc_obj_t device) const {
  const std::string type = os::read_small_file(file_of(device, "iommu_group/type")).value_or("");
  return type.starts_with("DMA");
}

// Access Control Services can send all traffic up to the processor. Only root may read their settings.
Machine::Redirection Machine::redirection_at(hwloc_obj_t port) const {
  const std::string space = os::read_small_file(file_of(port, "config")).value_or("");
  if (space.size() < PCI_CFG_SPACE_SIZE) return Redirection::kUnknown;
  std::size_t at = PCI_CFG_SPACE_SIZE;
  for (std::size_t steps = 0; at >= PCI_CFG_SPACE_SIZE && at + 8 <= space.size() && steps < space.size() / 8; ++steps) {
    std::uint32_t header = 0;
    std::memcpy(&header, &space[at], sizeof header);
    if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS) {
      return (space[at + PCI_ACS_CTRL] & (PCI_ACS_RR | PCI_ACS_CR | PCI_ACS_EC)) != 0 ? Redirection::kOn
                                                                                      : Redirection::kOff;
    }
    at = PCI_EXT_CAP_NEXT(header);
  }
  return Redirection::kOff;
}

bool Machine::processor_forwards(hwloc_obj_t one, hwloc_obj_t other) const {
  hwloc_obj_t first = way_up(one).back()->parent;
  hwloc_obj_t second = way_up(other).back()->parent;
  return is_zen_ || (intel_forwards(first, first == second) && intel_forwards(second, first == second));
}

std::string Machine::judge(hwloc_obj_t one, hwloc_obj_t other) const {
  std::vector<hwloc_obj_t> path = way_up(one);
  const std::vector<hwloc_obj_t> other_way = way_up(other);
  const auto meeting = std::ranges::find_first_of(path, other_way);
  const bool forwards = processor_forwards(one, other);
  if (meeting == path.end()) {
    return forwards ? "yes: through the processor"
                    : "no: Linux does not know this processor to forward it; put both below one switch";
  }

  hwloc_obj_t bridge = *meeting;
  path.erase(meeting + 1, path.end());
  path.insert(path.end(), other_way.begin(), std::ranges::find(other_way, bridge));
  std::string redirecting;
  bool unknown = false;
  for (hwloc_obj_t port : path) {
    if (!redirections_.contains(port)) redirections_[port] = redirection_at(port);
    const Redirection redirection = redirections_[port];
    unknown |= redirection == Redirection::kUnknown;
    if (redirection == Redirection::kOn) redirecting += (redirecting.empty() ? "" : ";") + address_of(port);
  }
  if (!redirecting.empty()) {
    return fmt::format(
        "{}: ACS sends it to the processor; to keep it in the switch, boot with pci=disable_acs_redir={}",
        forwards ? "yes" : "no", redirecting);
  }
  if (is_translated(one) || is_translated(other)) {
    return fmt::format(
        "unsafe: below {}, but an IOMMU translates their addresses, which can lose data; boot with iommu=pt",
        address_of(bridge));
  }
  return fmt::format("yes: below {}{}", address_of(bridge),
                     unknown && !forwards ? ", unless ACS redirects it, which only root can see" : "");
}

}  // namespace baton::topo

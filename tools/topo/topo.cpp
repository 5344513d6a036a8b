#include "topo/topo.hpp"

#include <algorithm>
#include <vector>

#include "os/hwloc.hpp"
#include "topo/peers.hpp"
#include "trace/words.hpp"

namespace baton::topo {
namespace {

// Null for the classes that move little data.
const char* kind_of(hwloc_obj_t device) {
  constexpr unsigned kNvme = 0x0108;
  constexpr unsigned kInfiniBand = 0x0c06;
  const unsigned code = device->attr->pcidev.class_id;
  if (code == kNvme) return "NVMe";
  if (code == kInfiniBand) return "NIC";
  switch (code >> 8) {
    case 0x01:
      return "storage";
    case 0x02:
      return "NIC";
    case 0x03:
      return "GPU";
    case 0x04:
      return "capture";
    case 0x05:
      return "memory";
    case 0x0b:
    case 0x11:
    case 0x12:
      return "accelerator";
    default:
      return nullptr;
  }
}

class Drawing {
 public:
  Drawing(const Machine& machine, bool all) : machine_(machine), all_(all) {}

  // Prints what is wanted of an object's children.
  void draw_below(hwloc_obj_t parent, const std::string& margin) {
    const std::vector<hwloc_obj_t> children = wanted_below(parent);
    for (hwloc_obj_t child : children) {
      const bool last = child == children.back();
      fmt::print("{}{}{}\n", margin, last ? "└─ " : "├─ ", label_of(child));
      if (child->type == HWLOC_OBJ_PCI_DEVICE) devices_.push_back(child);
      draw_below(child, margin + (last ? "   " : "│  "));
    }
  }

  void list_pairs() const {
    if (devices_.size() < 2) return fmt::print("\nThere is no pair of devices for peer DMA.\n");
    fmt::print("\nPeer DMA, by Linux's rules. Baton still proves each route before it uses it.\n");
    for (auto one = devices_.begin(); one != devices_.end(); ++one) {
      for (auto other = one + 1; other != devices_.end(); ++other) {
        fmt::print("{}  {}  {}\n", address_of(*one), address_of(*other), machine_.judge(*one, *other));
      }
    }
  }

 private:
  // Packages and bridges are wanted if a device below them is. Other parts of the processor are passed over.
  [[nodiscard]] std::vector<hwloc_obj_t> wanted_below(hwloc_obj_t parent) const {
    std::vector<hwloc_obj_t> wanted;
    for (hwloc_obj_t first : {parent->io_first_child, parent->first_child}) {
      for (hwloc_obj_t child = first; child != nullptr; child = child->next_sibling) {
        const std::vector<hwloc_obj_t> below = wanted_below(child);
        if (child->type == HWLOC_OBJ_PCI_DEVICE) {
          if (is_wanted(child)) wanted.push_back(child);
        } else if (child->type != HWLOC_OBJ_BRIDGE && child->type != HWLOC_OBJ_PACKAGE) {
          wanted.insert(wanted.end(), below.begin(), below.end());
        } else if (!below.empty()) {
          wanted.push_back(child);
        }
      }
    }
    return wanted;
  }

  [[nodiscard]] bool is_wanted(hwloc_obj_t device) const {
    return all_ || kind_of(device) != nullptr || machine_.driver_of(device).find("vfio") != std::string::npos;
  }

  [[nodiscard]] std::string label_of(hwloc_obj_t object) const {
    if (object->type == HWLOC_OBJ_PACKAGE) return fmt::format("package {}", object->logical_index);
    if (object->type == HWLOC_OBJ_BRIDGE) {
      const auto& bridge = object->attr->bridge;
      if (bridge.upstream_type != HWLOC_OBJ_BRIDGE_HOST) return address_of(object) + " bridge";
      return fmt::format("host bridge {:04x}:{:02x}", bridge.downstream.pci.domain,
                         bridge.downstream.pci.secondary_bus);
    }
    const auto& pci = object->attr->pcidev;
    std::string label =
        fmt::format("{} {} [{:04x}:{:04x}]", address_of(object),
                    kind_of(object) != nullptr ? kind_of(object) : "device", pci.vendor_id, pci.device_id);
    for (hwloc_obj_t named = object->io_first_child; named != nullptr; named = named->next_sibling) {
      if (named->name != nullptr) label += " " + trace::printable(named->name);
    }
    if (pci.linkspeed > 0) label += fmt::format(", {:.1f} GB/s", pci.linkspeed);
    if (const std::string driver = machine_.driver_of(object); !driver.empty()) label += ", driver " + driver;
    if (const std::int64_t bytes = machine_.peer_memory_of(object); bytes != 0) {
      label += fmt::format(", {} of p2pmem", trace::bytes_text(static_cast<double>(bytes)));
    }
    return label;
  }

  const Machine& machine_;
  bool all_;
  std::vector<hwloc_obj_t> devices_;
};

}  // namespace

void print_topology(bool all) {
  const os::Topology topology = os::load_topology(HWLOC_TYPE_FILTER_KEEP_ALL);
  const Machine machine(topology.get());
  Drawing drawing(machine, all);
  fmt::print("machine\n");
  drawing.draw_below(BATON_HWLOC(get_obj_by_depth)(topology.get(), 0, 0), "");
  drawing.list_pairs();
}

}  // namespace baton::topo

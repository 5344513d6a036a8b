// Whether Linux lets two PCI devices reach each other's memory.
#pragma once

#include <hwloc.h>

#include <cstdint>
#include <map>
#include <string>

namespace baton::topo {

// A PCI device or bridge.
std::string address_of(hwloc_obj_t device);

class Machine {
 public:
  explicit Machine(hwloc_topology_t topology);

  // These are empty or 0 if the topology is that of another machine.
  [[nodiscard]] std::string driver_of(hwloc_obj_t device) const;
  [[nodiscard]] std::int64_t peer_memory_of(hwloc_obj_t device) const;

  // Starts with "yes", "no" or "unsafe", and goes on with the reason.
  [[nodiscard]] std::string judge(hwloc_obj_t one, hwloc_obj_t other) const;

 private:
  enum class Redirection : std::uint8_t { kOff, kUnknown, kOn };

  [[nodiscard]] std::string file_of(hwloc_obj_t device, const char* name) const;
  [[nodiscard]] Redirection redirection_at(hwloc_obj_t port) const;
  [[nodiscard]] bool is_translated(hwloc_obj_t device) const;
  [[nodiscard]] bool processor_forwards(hwloc_obj_t one, hwloc_obj_t other) const;

  bool is_this_one_;
  bool is_zen_ = false;
  mutable std::map<hwloc_obj_t, Redirection> redirections_;  // reading one takes milliseconds
};

}  // namespace baton::topo

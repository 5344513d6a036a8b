#include "communicator/hardware.hpp"

#include <memory>

#include "os/error.hpp"
#include "os/hwloc.hpp"

namespace baton::communicator {
namespace {

constexpr std::array<hwloc_obj_type_t, kPartNames.size()> kTypes = {
    HWLOC_OBJ_MACHINE, HWLOC_OBJ_PACKAGE, HWLOC_OBJ_NUMANODE, HWLOC_OBJ_L3CACHE,
    HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L1CACHE, HWLOC_OBJ_CORE,     HWLOC_OBJ_PU};

}  // namespace

Location locate_process() {
  const os::Topology owner = os::load_topology();
  hwloc_topology_t topology = owner.get();
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> allowed(BATON_HWLOC(bitmap_alloc)(),
                                                                          BATON_HWLOC(bitmap_free));
  if (BATON_HWLOC(get_cpubind)(topology, allowed.get(), HWLOC_CPUBIND_PROCESS) != 0) {
    fail_with_errno("reading the machine's topology");
  }
  const auto is_included = BATON_HWLOC(bitmap_isincluded);
  Location location{};
  for (std::size_t level = 0; level < kTypes.size(); ++level) {
    hwloc_obj_t part = BATON_HWLOC(get_obj_by_depth)(topology, BATON_HWLOC(get_type_depth)(topology, kTypes[level]), 0);
    while (part != nullptr && is_included(allowed.get(), part->cpuset) == 0) part = part->next_cousin;
    location[level] = part != nullptr ? static_cast<int>(part->logical_index) : kSeveralParts;
  }
  return location;
}

}  // namespace baton::communicator

#include "api/mpi/hardware.hpp"

#include <algorithm>
#include <array>

#include "api/mpi/runtime.hpp"
#include "collective/collective.hpp"
#include "communicator/hardware.hpp"
#include "message/engine.hpp"
#include "os/text.hpp"

namespace baton::mpi {
namespace {

constexpr std::string_view kProvider = "hwloc://";
constexpr const char* kSharedMemory = "mpi_shared_memory";

int own_node() { return engine().node_of(engine().self()); }

// The same number on every member that is in this one's job, and one that no member of another job gives. Jobs cannot
// share memory.
int own_job_in(const Comm& comm) {
  int rank = 0;
  while (comm.local().peer(rank) >= engine().job().size) ++rank;
  return rank;
}

int shared_memory_color(const Comm& comm) {
  if (comm.inter()) return own_node();
  int rank = 0;
  while (engine().node_of(comm.peer(rank)) != own_node()) ++rank;
  return rank;
}

// Parts of different nodes get different colours.
int color_of(int part) { return part == communicator::kSeveralParts ? -1 : part * engine().job().nodes + own_node(); }

Placement placement_by(const Comm& comm, const std::string& resource) {
  std::string wanted = os::lower_case(os::trim(resource));
  if (wanted == kSharedMemory) return {shared_memory_color(comm), resource};
  if (wanted.starts_with(kProvider)) wanted.erase(0, kProvider.size());
  for (std::size_t level = 0; level < communicator::kPartNames.size(); ++level) {
    if (wanted == os::lower_case(communicator::kPartNames[level]))
      return {color_of(communicator::locate_process()[level]), resource};
  }
  return {};
}

Placement guided_placement(const Comm& comm, const Info* info) {
  const auto resource = info != nullptr ? info->get(kResourceKey) : std::nullopt;
  return resource ? placement_by(comm, *resource) : Placement{};
}

// The colours of each member that asks for an unguided split. Every member calls it: one that passes MPI_UNDEFINED
// cannot know what the others pass.
std::vector<communicator::Location> gather_locations(Comm& comm, bool asks) {
  struct Entry {
    int asks;
    communicator::Location location;
  } mine{asks ? 1 : 0, {}};
  if (asks) std::ranges::transform(communicator::locate_process(), mine.location.begin(), color_of);
  std::vector<Entry> entries(comm.size());
  collective::allgather(comm.local_team(), "MPI_Comm_split_type", &mine, entries.data(), sizeof mine);
  std::swap(entries[0], entries[comm.rank()]);
  std::vector<communicator::Location> locations;
  for (const Entry& entry : entries) {
    if (entry.asks != 0) locations.push_back(entry.location);
  }
  return locations;
}

// Splits by the largest kind of part that the members do not all share. This member's location is the first.
Placement unguided_placement(std::span<const communicator::Location> all, Info* info) {
  const communicator::Location& mine = all.front();
  for (std::size_t level = 0; level < mine.size(); ++level) {
    if (std::ranges::all_of(all, [&](const communicator::Location& each) { return each[level] == mine[level]; }))
      continue;
    Placement placement{mine[level], fmt::format("{}{}", kProvider, communicator::kPartNames[level])};
    if (info != nullptr && placement.color >= 0) info->set(kResourceKey, placement.resource);
    return placement;
  }
  return {};
}

void get_hw_resource_info(MPI_Info& info) {
  const communicator::Location location = communicator::locate_process();
  Info::Entries entries;
  for (std::size_t level = 0; level < location.size(); ++level) {
    entries.emplace_back(fmt::format("{}{}", kProvider, communicator::kPartNames[level]),
                         location[level] == communicator::kSeveralParts ? "false" : "true");
  }
  info = publish_info(std::move(entries));
}

}  // namespace

Placement choose_placement(Comm& comm, int split_type, Info* info) {
  const auto locations = gather_locations(comm, split_type == MPI_COMM_TYPE_HW_UNGUIDED);
  switch (split_type) {
    case MPI_UNDEFINED:
      return {};
    case MPI_COMM_TYPE_SHARED:
      return {shared_memory_color(comm), {}};
    case MPI_COMM_TYPE_RESOURCE_GUIDED:
      if (const auto set = info != nullptr ? info->get("mpi_pset_name") : std::nullopt) {
        return {*set == "mpi://WORLD" ? own_job_in(comm) : *set == "mpi://SELF" ? comm.rank() : -1, {}};
      }
      return guided_placement(comm, info);
    case MPI_COMM_TYPE_HW_GUIDED:
      return guided_placement(comm, info);
    case MPI_COMM_TYPE_HW_UNGUIDED:
      return unguided_placement(locations, info);
    default:
#ifdef BATON_ABI_OPENMPI
      if (split_type == OMPI_COMM_TYPE_CU || split_type == OMPI_COMM_TYPE_CLUSTER) return {0, {}};
      if (const char* resource = abi::resource_of(split_type)) return placement_by(comm, resource);
#endif
      reject(MPI_ERR_ARG, "split_type is {}, which is not one of MPI_COMM_TYPE_*", split_type);
  }
}

}  // namespace baton::mpi

#include "bindings/hardware.inc"

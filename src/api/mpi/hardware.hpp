// Which parts of the machine processes share.
#pragma once

#include <string>

#include "api/mpi/comm.hpp"

namespace baton::mpi {

inline constexpr const char* kResourceKey = "mpi_hw_resource_type";

struct Placement {
  int color = -1;        // negative where the process joins no communicator
  std::string resource;  // the kind of part that the colours stand for, if the split was by hardware
};

// The colour for MPI_Comm_split_type. Collective for MPI_COMM_TYPE_HW_UNGUIDED.
Placement choose_placement(Comm& comm, int split_type, Info* info);

}  // namespace baton::mpi

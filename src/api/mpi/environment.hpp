#pragma once

#include <string>

#include "api/mpi/info.hpp"

namespace baton::mpi {

// The part of MPI_INFO_ENV that does not depend on MPI_Init. `argv` may be null.
Info::Entries describe_launch(int argc, char** argv);

// The value of the info key mpi_memory_alloc_kinds.
inline constexpr const char* kMemoryKinds =
    "mpi,system,cuda,mpi:alloc_mem,mpi:win_allocate,mpi:win_allocate_shared,cuda:host,cuda:device,cuda:managed";

}  // namespace baton::mpi

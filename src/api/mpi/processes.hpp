#pragma once

#include "api/mpi/comm.hpp"

namespace baton::mpi {

// In a job that another has spawned, makes the communicator that MPI_Comm_get_parent gives. It is collective.
void meet_parent(Comm& world);

// Closes this process's ports, withdraws its names, and lets connected jobs outlive it.
void part_from_other_jobs();

}  // namespace baton::mpi

// What programs built for MPICH import besides MPI's functions.
#include <mpi.h>

namespace {

int unweighted;
int weights_empty;
char all_pvar_handles;
MPI_Fint fortran_status_ignore[MPI_F_STATUS_SIZE];
MPI_Fint fortran_statuses_ignore[MPI_F_STATUS_SIZE];

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the ABI fixes these names
#pragma GCC visibility push(default)
extern "C" {

int* const MPI_UNWEIGHTED = &unweighted;
int* const MPI_WEIGHTS_EMPTY = &weights_empty;
MPIR_T_pvar_handle_s* const MPI_T_PVAR_ALL_HANDLES = reinterpret_cast<MPI_T_pvar_handle>(&all_pvar_handles);

// Only the addresses of these matter.
int MPIR_F08_MPI_BOTTOM;
int MPIR_F08_MPI_IN_PLACE;
MPI_F08_status MPIR_F08_MPI_STATUS_IGNORE_OBJ;
MPI_F08_status MPIR_F08_MPI_STATUSES_IGNORE_OBJ;

MPI_Fint* MPI_F_STATUS_IGNORE = fortran_status_ignore;
MPI_Fint* MPI_F_STATUSES_IGNORE = fortran_statuses_ignore;
MPI_F08_status* MPI_F08_STATUS_IGNORE = &MPIR_F08_MPI_STATUS_IGNORE_OBJ;
MPI_F08_status* MPI_F08_STATUSES_IGNORE = &MPIR_F08_MPI_STATUSES_IGNORE_OBJ;

int MPIR_Dup_fn(MPI_Comm /*comm*/, int /*keyval*/, void* /*extra_state*/, void* value_in, void* value_out, int* flag) {
  *static_cast<void**>(value_out) = value_in;
  *flag = 1;
  return MPI_SUCCESS;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

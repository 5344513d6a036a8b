// The functions that have no behaviour yet. Each reports MPI_ERR_UNSUPPORTED_OPERATION.
#include "bindings/missing.inc"

baton_mpi_test(mpi_datatype_test SOURCES datatype_test.cpp RANKS 2 MPICH)

baton_mpi_test(mpi_collective_test SOURCES collective_test.cpp topology_test.cpp RANKS 1 2 5 MPICH THREADS)
baton_mpi_runs(mpi_collective_test_forced mpi_collective_test RANKS 6
               ENVIRONMENT BATON_COLLECTIVE_ALGORITHM=tree ARGUMENTS --gtest_filter=*Forms*)

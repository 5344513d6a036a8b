baton_mpi_test(mpi_collective_test SOURCES collective_test.cpp topology_test.cpp RANKS 1 2 5 MPICH THREADS)
baton_mpi_runs(mpi_collective_test_nodes mpi_collective_test RANKS 7 LAUNCHER --fake-nodes 3
               ENVIRONMENT BATON_COLLECTIVE_ALGORITHM=hierarchical ARGUMENTS --gtest_filter=Forms*)

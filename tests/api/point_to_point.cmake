baton_mpi_test(point_to_point_test SOURCES point_to_point_test.cpp RANKS 1 2 3 MPICH THREADS)

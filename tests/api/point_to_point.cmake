baton_mpi_test(point_to_point_test SOURCES point_to_point_test.cpp RANKS 1 2 3 MPICH THREADS)
baton_mpi_runs(point_to_point_test.helper point_to_point_test RANKS 2 ENVIRONMENT BATON_HELPER_THREAD=on)

baton_mpi_test(scale_test SOURCES scale_test.cpp RANKS 2)
baton_mpi_runs(death_in_transfer scale_test RANKS 2 ARGUMENTS --gtest_also_run_disabled_tests --gtest_filter=Death.*)
set_tests_properties(death_in_transfer.2 PROPERTIES PASS_REGULAR_EXPRESSION "rank 1 was killed by signal 9")

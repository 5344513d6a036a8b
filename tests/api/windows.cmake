# Not run under ThreadSanitizer: a write by the serving thread is ordered before the program's read only through the
# origin's process and a barrier, which it cannot see, so it reports a race in some runs.
baton_mpi_test(window_test SOURCES window_test.cpp one_sided_test.cpp RANKS 1 2 5 MPICH)
baton_mpi_runs(window_test_denied window_test RANKS 3 LAUNCHER $<TARGET_FILE:deny_attach>)
baton_mpi_runs(window_test_two_nodes window_test RANKS 3 LAUNCHER --fake-nodes 2)

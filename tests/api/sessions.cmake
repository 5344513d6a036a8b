baton_mpi_test(sessions_test SOURCES sessions_test.cpp partitioned_test.cpp corners_test.cpp RANKS 1 2 5 THREADS)

add_executable(job_test job_test.cpp)
target_link_libraries(job_test PRIVATE baton_engine GTest::gtest_main)
target_include_directories(job_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(job_test PRIVATE -O1)
set_target_properties(job_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(job_test baton)

baton_mpi_runs(transport_shm job_test RANKS 2 ARGUMENTS --gtest_filter=Transport.*)
baton_mpi_runs(transport_ofi job_test RANKS 2 LAUNCHER --fake-nodes 2 ARGUMENTS --gtest_filter=Transport.*)
baton_mpi_runs(ordering_nodes job_test RANKS 3 LAUNCHER --fake-nodes 2 ARGUMENTS --gtest_filter=Ordering.*)
baton_mpi_runs(ordering_forced job_test RANKS 2 ENVIRONMENT BATON_TRANSPORT=ofi ARGUMENTS --gtest_filter=Ordering.*)
baton_mpi_runs(gpu_test_nodes gpu_test RANKS 2 LAUNCHER --fake-nodes 2 ARGUMENTS --gtest_filter=Messages.*
  ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/double)

baton_unit_test(loss_test loss_test.cpp)

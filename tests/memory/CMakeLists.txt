baton_unit_test(memory_test kernels_test.cpp allocator_test.cpp)
baton_unit_test(route_test route_test.cpp)

# `make lab` runs it on the memory of PCI devices too.
baton_mpi_program(device_test abi device_test.cpp)
add_dependencies(device_test cuda_double)
baton_mpi_runs(device_test device_test RANKS 2)
baton_threads_test(device_test.2 device_test)
baton_mpi_runs(device_test_threads device_test RANKS 1 ENVIRONMENT BATON_IO_URING=off)
baton_mpi_runs(device_test_cuda device_test RANKS 2
  ENVIRONMENT TESTED_MEMORY=cuda LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/double)
baton_python_test(test_device_commands)

# build/tests/double/libcufile.so.0
add_library(cufile_double SHARED EXCLUDE_FROM_ALL cufile_double.cpp)
set_target_properties(cufile_double PROPERTIES OUTPUT_NAME cufile SOVERSION 0
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/double)

# ctest runs this against the double, and tests/gpu/run against the real driver. MPI only starts the ranks and passes
# the ids round.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
baton_mpi_program(nccl_test abi ${sources})
target_link_libraries(nccl_test PRIVATE baton_nccl ${CMAKE_DL_LIBS})
target_compile_options(nccl_test PRIVATE -Wno-dangling-else)
target_compile_definitions(nccl_test PRIVATE BUILT_WITH_KERNELS=$<BOOL:${BATON_NVCC}>)
add_dependencies(nccl_test cuda_double)

# With so small an arena, short calls take both routes and several rounds.
set(on_double LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/double)
set(small_arena BATON_GPU_ARENA=16K BATON_GPU_ARENA_FROM=2K)
baton_mpi_runs(nccl_test nccl_test RANKS 2 4 ARGUMENTS --gtest_filter=-*Megabytes* ENVIRONMENT ${on_double} ${small_arena})
baton_mpi_runs(nccl_test_two_gpus nccl_test RANKS 3 ARGUMENTS --gtest_filter=*Megabytes*:*InitAll*
  ENVIRONMENT ${on_double} DOUBLE_GPUS=2)
baton_mpi_runs(nccl_test_apart nccl_test RANKS 3 ARGUMENTS --gtest_filter=*EveryCollective*:*InitAll*:*Timeout*
  ENVIRONMENT ${on_double} ${small_arena} DOUBLE_GPUS=2 DOUBLE_NO_PEER_ACCESS=1 BATON_NCCL_TIMEOUT=2)
baton_mpi_runs(nccl_test_alone nccl_test RANKS 1 ARGUMENTS --gtest_filter=*EveryCollective*:*Weighted*
  ENVIRONMENT ${on_double})
baton_mpi_runs(nccl_test_network nccl_test RANKS 3 ARGUMENTS --gtest_filter=*EveryCollective:*GroupExchanges*
  ENVIRONMENT ${on_double} ${small_arena} BATON_TRANSPORT=ofi BATON_NETWORK_INTERFACE=lo)
baton_mpi_runs(nccl_test_stray nccl_test RANKS 2 ARGUMENTS --gtest_filter=*GpuThatFails* --gtest_also_run_disabled_tests
  ENVIRONMENT ${on_double})
baton_threads_test(nccl_test.2 nccl_test)

if(NOT BATON_SANITIZE)  # it loads the library into programs that have no sanitizer
  baton_python_test(test_library)
  set_property(TEST test_library APPEND PROPERTY ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/launcher)
endif()

# build/tests/double/libcuda.so.1
add_library(cuda_double SHARED double/driver.cpp double/memory.cpp double/streams.cpp)
target_include_directories(cuda_double PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(cuda_double PRIVATE -O1)
set(double_folder ${PROJECT_BINARY_DIR}/tests/double)
set_target_properties(cuda_double PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${double_folder})

# ctest runs this against the double, and tests/gpu/run against the real driver.
set(on_double LD_LIBRARY_PATH=${double_folder})
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/messages_test.cpp)
# The first tests of messages_test.cpp need a process that has not loaded the driver yet.
baton_mpi_program(gpu_test mpich messages_test.cpp ${sources})  # only this ABI has bfloat16
if(NOT BATON_NVCC)
  set(without_kernels --gtest_filter=-*FullGpu*)
endif()
baton_mpi_runs(gpu_test gpu_test RANKS 2 ARGUMENTS ${without_kernels} ENVIRONMENT ${on_double})
target_link_libraries(gpu_test PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(gpu_test PRIVATE -Wno-dangling-else)
add_dependencies(gpu_test cuda_double)

# The fallbacks: two GPUs that cannot map each other, no kernels, no pinning, and a cache that keeps evicting.
set(messages --gtest_filter=Messages.*)
baton_mpi_runs(gpu_test_apart gpu_test RANKS 2 ARGUMENTS ${messages}:-*Early*:*EveryPair*
  ENVIRONMENT ${on_double} DOUBLE_GPUS=2 DOUBLE_NO_PEER_ACCESS=1 DOUBLE_NO_PINNING=1)
baton_mpi_runs(gpu_test_bare gpu_test RANKS 3 ARGUMENTS --gtest_filter=-*EveryPair*:*HostsBits:*FullGpu*
  ENVIRONMENT ${on_double} DOUBLE_GPUS=2 BATON_GPU_KERNELS=off BATON_GPU_MAPPINGS=1 BATON_GPU_POOL=0)

if(BATON_NVCC AND NOT BATON_SANITIZE)
  include(${PROJECT_SOURCE_DIR}/cmake/cuda_program.cmake)
  baton_cuda_program(gpu_bench bench.cu)
  set_target_properties(gpu_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()

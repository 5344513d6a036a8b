set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_executable(traffic traffic.cpp round.cpp messages.cpp collectives.cpp windows.cpp)
target_link_libraries(traffic PRIVATE baton_mpi_abi Threads::Threads)
add_dependencies(traffic baton)

# A taste of `make stress`.
baton_mpi_runs(traffic traffic RANKS 3 ARGUMENTS 1 0 2)
baton_mpi_runs(traffic.nodes traffic RANKS 4 LAUNCHER --fake-nodes 2 ARGUMENTS 2 0 2)

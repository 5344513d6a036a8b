add_executable(detector detector.cpp)
target_link_libraries(detector PRIVATE baton_mpi_abi zstd)

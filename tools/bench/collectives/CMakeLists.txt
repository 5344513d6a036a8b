# The ranks of `baton bench collectives` are an ordinary MPI program.
add_executable(baton-bench-collectives sweep.cpp)
target_link_libraries(baton-bench-collectives PRIVATE baton_mpi_abi baton_trace_tools)
target_compile_options(baton-bench-collectives PRIVATE -O1)  # the library does the work
set_target_properties(baton-bench-collectives PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)

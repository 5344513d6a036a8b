# baton_cuda_program(NAME FILE.cu) builds an MPI program on the CUDA runtime. Needs BATON_NVCC.
include_guard()

function(baton_cuda_program name source)
  find_package(CUDAToolkit REQUIRED QUIET)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${BATON_NVCC} -c -O2 -std=c++20 --expt-relaxed-constexpr -Xcompiler=-fPIC
            -gencode arch=compute_${BATON_CUDA_ARCHITECTURE},code=compute_${BATON_CUDA_ARCHITECTURE}
            -I${PROJECT_BINARY_DIR}/include -o ${object} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    DEPENDS ${source} baton_mpi_bindings
    VERBATIM)
  add_executable(${name} ${object})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${name} PRIVATE baton_mpi_abi CUDA::cudart_static)
endfunction()

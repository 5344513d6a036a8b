if(BATON_NVCC AND NOT BATON_SANITIZE)
  include(${PROJECT_SOURCE_DIR}/cmake/cuda_program.cmake)
  baton_cuda_program(stencil stencil.cu)
endif()

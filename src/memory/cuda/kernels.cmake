# Embeds the GPU kernels in baton_memory, if there is a CUDA compiler. Nothing links against CUDA.
find_program(BATON_NVCC nvcc HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin DOC "CUDA compiler, or OFF")
set(BATON_CUDA_ARCHITECTURE 75 CACHE STRING "Oldest compute capability that the kernels run on")

if(BATON_NVCC)
  set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
  # PTX only: the driver compiles it for its GPU on first use, and keeps the result on disk.
  add_custom_command(
    OUTPUT ${image}
    COMMAND ${BATON_NVCC} --fatbin -std=c++20 --expt-relaxed-constexpr --fmad=false
            -gencode arch=compute_${BATON_CUDA_ARCHITECTURE},code=compute_${BATON_CUDA_ARCHITECTURE}
            -I${PROJECT_SOURCE_DIR}/src -MD -MF ${image}.d -o ${image} ${CMAKE_CURRENT_LIST_DIR}/kernels.cu
    DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels.cu
    DEPFILE ${image}.d
    VERBATIM)
  set_source_files_properties(cuda/image.cpp PROPERTIES
    OBJECT_DEPENDS ${image} COMPILE_DEFINITIONS BATON_KERNEL_IMAGE="${image}")
endif()

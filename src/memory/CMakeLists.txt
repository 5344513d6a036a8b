baton_layer(memory)

# A fused multiply-add would round complex products differently from one processor to the next.
set_source_files_properties(reduce.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

include(cuda/kernels.cmake)

# Static, so that no program pays for loading it.
find_library(URING_LIBRARY liburing.a REQUIRED)
target_link_libraries(baton_memory PUBLIC ${URING_LIBRARY})

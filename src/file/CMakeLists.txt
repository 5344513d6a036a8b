baton_layer(file)

# Static, so that no program pays for loading it.
find_library(URING_LIBRARY liburing.a REQUIRED)
target_link_libraries(baton_file PUBLIC ${URING_LIBRARY})

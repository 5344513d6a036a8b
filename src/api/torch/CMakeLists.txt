# What the Python package baton.torch loads. It knows nothing of PyTorch or of Python.
add_library(baton_torch SHARED entry.cpp group.cpp order.cpp)
target_link_libraries(baton_torch PRIVATE baton_clique)
baton_use_standard_headers(baton_torch)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(baton_torch PRIVATE LINKER:--version-script=${exports},-z,nodelete,-z,defs)
set_target_properties(baton_torch PROPERTIES LINK_DEPENDS ${exports})
if(NOT BATON_SANITIZE)
  target_link_options(baton_torch PRIVATE -static-libstdc++)  # an environment may bring an older one of its own
endif()

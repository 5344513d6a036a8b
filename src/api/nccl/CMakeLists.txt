# The library and the header have folders of their own, so that installing Baton hides nobody's NCCL.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(baton_nccl SHARED ${sources})
configure_file(nccl.h ${PROJECT_BINARY_DIR}/include/nccl/nccl.h COPYONLY)
target_include_directories(baton_nccl INTERFACE ${PROJECT_BINARY_DIR}/include/nccl)
target_link_libraries(baton_nccl PRIVATE baton_clique)
baton_use_standard_headers(baton_nccl)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(baton_nccl PRIVATE LINKER:--version-script=${exports},-Bsymbolic-functions,-z,nodelete,-z,defs)
set_target_properties(baton_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2 LINK_DEPENDS ${exports} DEFINE_SYMBOL ""
                                            LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/nccl)
if(NOT BATON_SANITIZE)
  target_link_options(baton_nccl PRIVATE -static-libstdc++)  # the program's own may be older
endif()

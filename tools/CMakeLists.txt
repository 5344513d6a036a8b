set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Makes bin/<name> a link to the target, for each name.
function(baton_other_names target)
  foreach(name IN LISTS ARGN)
    add_custom_command(TARGET ${target} POST_BUILD
      COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE_NAME:${target}> ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  endforeach()
endfunction()

add_subdirectory(audit)

file(GLOB launch_sources CONFIGURE_DEPENDS launch/*.cpp)
add_library(baton_launch OBJECT installation.cpp ${launch_sources})
target_include_directories(baton_launch PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(baton_launch PUBLIC baton_headers)

add_executable(baton baton.cpp)
target_link_libraries(baton PRIVATE baton_launch baton_bootstrap baton_os)
if(NOT BATON_SANITIZE)
  target_link_options(baton PRIVATE -static)
endif()
add_dependencies(baton baton_audit)
baton_other_names(baton mpiexec mpirun)

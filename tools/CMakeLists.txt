set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Makes bin/<name> a link to the target, for each name.
function(baton_other_names target)
  foreach(name IN LISTS ARGN)
    add_custom_command(TARGET ${target} POST_BUILD
      COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE_NAME:${target}> ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  endforeach()
endfunction()

add_subdirectory(audit)
add_subdirectory(trace)
add_subdirectory(whatif)
baton_add_folders(bench topo loss)

add_library(baton_installation OBJECT installation.cpp)
target_include_directories(baton_installation PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(baton_installation PUBLIC baton_headers)

file(GLOB launch_sources CONFIGURE_DEPENDS launch/*.cpp)
add_library(baton_launch OBJECT ${launch_sources})
target_link_libraries(baton_launch PUBLIC baton_installation)
baton_use_standard_headers(baton_launch)

add_executable(baton baton.cpp)
target_link_libraries(baton PRIVATE baton_launch baton_installation baton_bootstrap_archive baton_os)
if(NOT BATON_SANITIZE)
  target_link_options(baton PRIVATE -static)
endif()
add_dependencies(baton baton_audit)
baton_other_names(baton mpiexec mpirun)

find_package(CLI11 REQUIRED)
file(GLOB command_sources CONFIGURE_DEPENDS commands/*.cpp)
add_executable(baton-commands ${command_sources})
target_link_libraries(baton-commands PRIVATE baton_launch baton_installation baton_engine baton_trace_tools baton_loss
                      baton_topo baton_bench_dma CLI11::CLI11)
set_target_properties(baton-commands PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
set_source_files_properties(commands/main.cpp PROPERTIES COMPILE_OPTIONS -O0)  # CLI11 is slow to optimise

add_executable(mpicc mpicc.cpp)
target_link_libraries(mpicc PRIVATE baton_installation baton_os)
baton_other_names(mpicc mpicxx mpic++ mpifort mpif90 mpif77)

include(${PROJECT_SOURCE_DIR}/packaging/install.cmake)

# Adds those of the named folders that have a CMakeLists.txt.
function(baton_add_folders)
  foreach(folder IN LISTS ARGN)
    file(GLOB listed CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    if(listed)
      add_subdirectory(${folder})
    endif()
  endforeach()
endfunction()

# Parsing the standard headers is half of most files' compile time. Further arguments are further headers.
function(baton_precompile target)
  target_precompile_headers(${target} PRIVATE <algorithm> <array> <atomic> <condition_variable> <deque> <functional>
                            <memory> <mutex> <optional> <span> <string> <thread> <vector> <fmt/core.h> ${ARGN})
endfunction()

# Builds every .cpp file below the current folder as the library baton_<name>, and makes it part of baton_engine.
# Layers are object libraries so that their settings and counters register even where nothing names them.
function(baton_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(baton_${name} OBJECT ${sources})
  target_link_libraries(baton_${name} PUBLIC baton_headers)
  list(LENGTH sources count)
  if(count GREATER 4)
    baton_precompile(baton_${name})
  endif()
  set(objects "$<FILTER:$<TARGET_OBJECTS:baton_${name}>,EXCLUDE,cmake_pch>")
  target_link_libraries(baton_engine INTERFACE baton_${name} ${objects})
endfunction()

# Whatever links baton_clique gets the engine too.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(baton_clique_objects OBJECT ${sources})
target_link_libraries(baton_clique_objects PUBLIC baton_headers)
baton_use_standard_headers(baton_clique_objects)

add_library(baton_clique INTERFACE)
target_link_libraries(baton_clique INTERFACE baton_clique_objects baton_engine
                      "$<FILTER:$<TARGET_OBJECTS:baton_clique_objects>,EXCLUDE,cmake_pch>")

# It needs baton_engine.
add_library(baton_topo STATIC topo.cpp peers.cpp)
target_include_directories(baton_topo PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(baton_topo PUBLIC baton_headers PRIVATE baton_trace_tools)
baton_use_standard_headers(baton_topo)

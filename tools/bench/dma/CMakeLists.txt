# It needs baton_engine.
add_library(baton_bench_dma STATIC command.cpp rig.cpp)
target_include_directories(baton_bench_dma PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(baton_bench_dma PUBLIC baton_headers)
baton_use_standard_headers(baton_bench_dma)

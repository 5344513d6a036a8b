add_library(baton_headers INTERFACE)
target_include_directories(baton_headers INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(baton_headers INTERFACE BATON_VERSION="${PROJECT_VERSION}")
target_link_libraries(baton_headers INTERFACE baton_fmt Threads::Threads ${CMAKE_DL_LIBS})

# Every layer below api/.
add_library(baton_engine INTERFACE)

# In order: each layer may include only those before it.
baton_add_folders(os memory datatype trace bootstrap transport message collective communicator window file channel api)

# fmt as a static library, which Debian does not ship. The shared one would be loaded by every rank, and the
# header-only form would be compiled again in every file.
find_package(fmt REQUIRED)
add_library(baton_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt.cpp)
target_include_directories(baton_fmt SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(baton_fmt PRIVATE "FMT_STATIC_THOUSANDS_SEPARATOR=','")  # keeps std::locale out

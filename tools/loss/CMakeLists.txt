# libbpf is loaded on first need. Only clang compiles the switch program; without it the rest is still built.
find_program(BATON_BPF_COMPILER clang DOC "Compiler for the switch program, or OFF")
set(object ${CMAKE_CURRENT_BINARY_DIR}/repeater.bpf.o)
if(BATON_BPF_COMPILER)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${BATON_BPF_COMPILER} -target bpf -O2 -g -Wall -Wextra -ffreestanding -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.
            -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE} -c ${CMAKE_CURRENT_SOURCE_DIR}/repeater.bpf.c -o ${object}
    DEPENDS repeater.bpf.c repeater.h
    VERBATIM)
else()
  set(object ${CMAKE_CURRENT_BINARY_DIR}/no_repeater)
  file(CONFIGURE OUTPUT ${object} CONTENT "")
endif()
set_source_files_properties(repeater.cpp PROPERTIES OBJECT_DEPENDS ${object} COMPILE_DEFINITIONS BATON_REPEATER_OBJECT="${object}")

# It needs baton_engine.
add_library(baton_loss STATIC forecast.cpp repeater.cpp)
target_link_libraries(baton_loss PUBLIC baton_trace_tools)

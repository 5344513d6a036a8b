baton_python_test(test_forecast)
baton_python_test(test_repeater)

# For test_lab.py, which `make lab` runs.
add_executable(lab_relay relay.cpp)
target_link_libraries(lab_relay PRIVATE baton_mpi_mpich baton_headers)
add_library(lab_long_timeout MODULE long_timeout.cpp)
set_target_properties(lab_relay lab_long_timeout PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(lab_programs baton-commands lab_relay lab_long_timeout)

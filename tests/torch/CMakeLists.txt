# with_torch*.py need PyTorch, and are left to `make test-torch`.
baton_python_test(test_groups)
set_property(TEST test_groups APPEND PROPERTY ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/python
             LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/lib:${PROJECT_BINARY_DIR}/tests/double)
if(BATON_SANITIZE)
  set_property(TEST test_groups PROPERTY DISABLED ON)  # Python cannot load a sanitized library
endif()

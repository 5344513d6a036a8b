baton_unit_test(memory_test kernels_test.cpp)

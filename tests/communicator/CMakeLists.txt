baton_unit_test(group_test group_test.cpp)

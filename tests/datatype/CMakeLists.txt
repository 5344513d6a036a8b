baton_unit_test(datatype_test layout_test.cpp)

# The loader gives an audit library a namespace of its own, and would load a second C library there if this used one.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(baton_audit MODULE ${sources})
target_include_directories(baton_audit PRIVATE ..)
target_compile_options(baton_audit PRIVATE -O2 -fno-exceptions -fno-rtti -fno-stack-protector -fno-sanitize=all
                                           -fno-builtin -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)
target_link_options(baton_audit PRIVATE -nostdlib -fno-sanitize=all -Wl,--no-undefined -Wl,-z,noseparate-code)

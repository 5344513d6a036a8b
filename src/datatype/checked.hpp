// Arithmetic on sizes and displacements that throws where a result does not fit in 64 signed bits.
#pragma once

#include <cstddef>

namespace baton::datatype {

[[noreturn, gnu::cold]] void fail_on_overflow();

template <class Left, class Right>
std::ptrdiff_t checked_sum(Left left, Right right) {
  std::ptrdiff_t result = 0;
  if (__builtin_add_overflow(left, right, &result)) fail_on_overflow();
  return result;
}

template <class Left, class Right>
std::ptrdiff_t checked_difference(Left left, Right right) {
  std::ptrdiff_t result = 0;
  if (__builtin_sub_overflow(left, right, &result)) fail_on_overflow();
  return result;
}

template <class Left, class Right>
std::ptrdiff_t checked_product(Left left, Right right) {
  std::ptrdiff_t result = 0;
  if (__builtin_mul_overflow(left, right, &result)) fail_on_overflow();
  return result;
}

}  // namespace baton::datatype

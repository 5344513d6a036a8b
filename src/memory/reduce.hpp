#pragma once

#include <cstddef>
#include <cstdint>

namespace baton::memory {

enum class Element : std::uint8_t {
  // clang-format off
  kInt8, kInt16, kInt32, kInt64, kInt128, kUint8, kUint16, kUint32, kUint64,
  kHalf, kBfloat16, kFloat, kDouble, kLongDouble, kQuad,
  kHalfComplex, kFloatComplex, kDoubleComplex, kLongDoubleComplex, kQuadComplex,
  // A value and an index, packed with no padding, for kMinLoc and kMaxLoc.
  kShortInt, kIntInt, kLongInt, kFloatInt, kDoubleInt, kLongDoubleInt, kFloatFloat, kDoubleDouble,
  // clang-format on
};
inline constexpr std::size_t kElementCount = static_cast<std::size_t>(Element::kDoubleDouble) + 1;

enum class Operator : std::uint8_t {
  // clang-format off
  kSum, kProduct, kMin, kMax, kBitAnd, kBitOr, kBitXor, kLogicalAnd, kLogicalOr, kLogicalXor, kMinLoc, kMaxLoc,
  // clang-format on
};

// Bytes from one element to the next.
std::size_t size_of(Element element);

// out[i] = left[i] op right[i], in host memory of any alignment. `out` may be `left` or `right`.
// Integers wrap, and a NaN wins every minimum and maximum. Every processor gives the same bits, except in a NaN that
// arithmetic produced.
using ReduceKernel = void (*)(void* out, const void* left, const void* right, std::size_t count);

// Null where the operator is not defined on the element.
ReduceKernel reduce_kernel(Operator op, Element element);

}  // namespace baton::memory

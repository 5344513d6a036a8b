// What each operator means, one element at a time. The vector kernels give the same bits.
#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>

#include "memory/numbers.hpp"
#include "memory/reduce.hpp"

namespace baton::memory {

template <class Number>
concept ShortFloat = std::is_same_v<Number, Half> || std::is_same_v<Number, Bfloat16>;

template <class Number>
constexpr bool is_nan(Number number) {
  return number != number;  // NOLINT(misc-redundant-expression): std::isnan does not take a Quad
}

// Integers that are added or multiplied must be unsigned, so that they wrap.
template <Operator kOp, class Number>
constexpr Number combine(Number left, Number right) {
  using enum Operator;
  using Promoted = decltype(left + 0U);  // 16-bit factors would otherwise overflow an int
  if constexpr (kOp == kSum) return static_cast<Number>(left + right);
  if constexpr (kOp == kProduct) return static_cast<Number>(static_cast<Promoted>(left) * right);
  if constexpr (kOp == kMin) return right < left || is_nan(right) ? right : left;
  if constexpr (kOp == kMax) return left < right || is_nan(right) ? right : left;
  if constexpr (kOp == kBitAnd) return left & right;
  if constexpr (kOp == kBitOr) return left | right;
  if constexpr (kOp == kBitXor) return left ^ right;
  if constexpr (kOp == kLogicalAnd) return left != 0 && right != 0;
  if constexpr (kOp == kLogicalOr) return left != 0 || right != 0;
  if constexpr (kOp == kLogicalXor) return (left != 0) != (right != 0);
}

// A float has over twice the digits, so rounding twice gives what rounding once would.
template <Operator kOp, ShortFloat Number>
constexpr Number combine(Number left, Number right) {
  return Number::nearest(combine<kOp>(static_cast<float>(left), static_cast<float>(right)));
}

template <Operator kOp, class Part>
constexpr Complex<Part> combine(Complex<Part> left, Complex<Part> right) {
  static_assert(kOp == Operator::kProduct, "complex sums are sums of their parts");
  using Wide = std::conditional_t<ShortFloat<Part>, float, Part>;
  const auto a = static_cast<Wide>(left.real);
  const auto b = static_cast<Wide>(left.imaginary);
  const auto c = static_cast<Wide>(right.real);
  const auto d = static_cast<Wide>(right.imaginary);
  if constexpr (ShortFloat<Part>) {
    return {Part::nearest(a * c - b * d), Part::nearest(a * d + b * c)};
  } else {
    return {a * c - b * d, a * d + b * c};
  }
}

template <Operator kOp, class Value, class Index>
constexpr Located<Value, Index> combine(Located<Value, Index> left, Located<Value, Index> right) {
  const bool tied = left.value == right.value || (is_nan(left.value) && is_nan(right.value));
  if (tied) return right.index < left.index ? right : left;
  const bool beats = kOp == Operator::kMinLoc ? right.value < left.value : left.value < right.value;
  return beats || is_nan(right.value) ? right : left;
}

template <Operator kOp, class Number>
void reduce_each(void* out, const void* left, const void* right, std::size_t count) {
  for (std::size_t at = 0; at < count * sizeof(Number); at += sizeof(Number)) {
    Number one{};
    Number other{};
    std::memcpy(&one, static_cast<const std::byte*>(left) + at, sizeof(Number));
    std::memcpy(&other, static_cast<const std::byte*>(right) + at, sizeof(Number));
    one = combine<kOp>(one, other);
    std::memcpy(static_cast<std::byte*>(out) + at, &one, sizeof(Number));
  }
}

}  // namespace baton::memory

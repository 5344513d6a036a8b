// Which reductions the GPU does, and in which types. Compiled for the GPU as well.
#pragma once

#include <array>

#include "memory/reduce_scalar.hpp"

namespace baton::memory::cuda {

// The argument of the kernel baton_reduce.
struct ReduceJob {
  std::byte* out;
  const std::byte* left;
  const std::byte* right;
  std::uint64_t bytes;
  Operator op;
  Element element;
};

// The argument of the kernel baton_scale.
struct ScaleJob {
  std::byte* out;
  const std::byte* in;
  std::uint64_t bytes;
  Element element;
  int divisor = 0;                            // of integers. With 0, the job multiplies instead.
  const std::byte* factor_address = nullptr;  // of one element; with null, that is `factor`
  alignas(8) std::array<std::byte, 8> factor{};
};

template <class Number>
constexpr Number scaled(Number number, Number factor, int divisor) {
  if constexpr (std::is_integral_v<Number>) {
    using Unsigned = std::make_unsigned_t<Number>;
    if (divisor != 0) return static_cast<Number>(number / static_cast<decltype(+number)>(divisor));
    return static_cast<Number>(combine<Operator::kProduct, Unsigned>(number, factor));
  } else {
    return combine<Operator::kProduct>(number, factor);
  }
}

// Calls visitor.visit<Number>() if the element is an integer or a real number of up to 64 bits.
template <class Visitor>
constexpr bool visit_number(Element element, Visitor visitor) {
  using enum Element;
  switch (element) {
      // clang-format off
    case kInt8: return visitor.template visit<std::int8_t>(), true;
    case kInt16: return visitor.template visit<std::int16_t>(), true;
    case kInt32: return visitor.template visit<std::int32_t>(), true;
    case kInt64: return visitor.template visit<std::int64_t>(), true;
    case kUint8: return visitor.template visit<std::uint8_t>(), true;
    case kUint16: return visitor.template visit<std::uint16_t>(), true;
    case kUint32: return visitor.template visit<std::uint32_t>(), true;
    case kUint64: return visitor.template visit<std::uint64_t>(), true;
    case kHalf: return visitor.template visit<Half>(), true;
    case kBfloat16: return visitor.template visit<Bfloat16>(), true;
    case kFloat: return visitor.template visit<float>(), true;
    case kDouble: return visitor.template visit<double>(), true;
    default: return false;
      // clang-format on
  }
}

// Does a job on host memory.
struct ScaleOnHost {
  template <class Number>
  void visit() const {
    Number factor{};
    std::memcpy(&factor, job.factor_address != nullptr ? job.factor_address : job.factor.data(), sizeof factor);
    for (std::uint64_t at = 0; at < job.bytes; at += sizeof(Number)) {
      Number number{};
      std::memcpy(&number, job.in + at, sizeof number);
      number = scaled(number, factor, job.divisor);
      std::memcpy(job.out + at, &number, sizeof number);
    }
  }

  ScaleJob job;
};

namespace detail {

template <class Number, Operator... kOps, class Visitor>
constexpr bool visit_among(Operator op, Visitor& visitor) {
  return ((op == kOps && (visitor.template visit<kOps, Number>(), true)) || ...);
}

template <class Number, class Visitor>
constexpr bool visit_real(Operator op, Visitor& visitor) {
  using enum Operator;
  return visit_among<Number, kSum, kProduct, kMin, kMax>(op, visitor);
}

template <class Unsigned, class Visitor>
constexpr bool visit_integer(Operator op, bool is_signed, Visitor& visitor) {
  using enum Operator;
  return (is_signed && visit_among<std::make_signed_t<Unsigned>, kMin, kMax>(op, visitor)) ||
         visit_real<Unsigned>(op, visitor) ||
         visit_among<Unsigned, kBitAnd, kBitOr, kBitXor, kLogicalAnd, kLogicalOr, kLogicalXor>(op, visitor);
}

template <class Part, class Visitor>
constexpr bool visit_complex(Operator op, Visitor& visitor) {
  return visit_among<Part, Operator::kSum>(op, visitor) || visit_among<Complex<Part>, Operator::kProduct>(op, visitor);
}

template <class Value, class Index, class Visitor>
constexpr bool visit_pair(Operator op, Visitor& visitor) {
  return visit_among<Located<Value, Index>, Operator::kMinLoc, Operator::kMaxLoc>(op, visitor);
}

}  // namespace detail

// Calls visitor.visit<kOp, Number>(), where combine<kOp> on Numbers is the reduction. Returns false instead for
// numbers wider than 64 bits, which are left to the processor.
template <class Visitor>
constexpr bool visit_reduction(Operator op, Element element, Visitor visitor) {
  using enum Element;
  using namespace detail;  // NOLINT(google-build-using-namespace): its only user
  switch (element) {
      // clang-format off
    case kInt8: case kUint8: return visit_integer<std::uint8_t>(op, element == kInt8, visitor);
    case kInt16: case kUint16: return visit_integer<std::uint16_t>(op, element == kInt16, visitor);
    case kInt32: case kUint32: return visit_integer<std::uint32_t>(op, element == kInt32, visitor);
    case kInt64: case kUint64: return visit_integer<std::uint64_t>(op, element == kInt64, visitor);
    case kHalf: return visit_real<Half>(op, visitor);
    case kBfloat16: return visit_real<Bfloat16>(op, visitor);
    case kFloat: return visit_real<float>(op, visitor);
    case kDouble: return visit_real<double>(op, visitor);
    case kHalfComplex: return visit_complex<Half>(op, visitor);
    case kFloatComplex: return visit_complex<float>(op, visitor);
    case kDoubleComplex: return visit_complex<double>(op, visitor);
    case kShortInt: return visit_pair<short, int>(op, visitor);
    case kLongInt: return visit_pair<long, int>(op, visitor);
    case kDoubleInt: return visit_pair<double, int>(op, visitor);
    case kIntInt: return visit_pair<int, int>(op, visitor);
    case kFloatInt: return visit_pair<float, int>(op, visitor);
    case kFloatFloat: return visit_pair<float, float>(op, visitor);
    case kDoubleDouble: return visit_pair<double, double>(op, visitor);
    default: return false;
      // clang-format on
  }
}

}  // namespace baton::memory::cuda

#include "api/nccl/numbers.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "api/nccl/nccl.h"
#include "memory/reduce_scalar.hpp"

namespace baton::nccl {
namespace {

using collective::Reduction;
using memory::Element;
using memory::Operator;

// A real number of one byte. As in CUDA's conversions, results round to even and stop at the largest finite number.
template <int kFractionBits, int kBias, std::uint8_t kLargest, bool kHasInfinity>
struct Minifloat {
  static float value(std::uint8_t bits) {
    const int magnitude = bits & 0x7f;
    const int exponent = std::max(magnitude >> kFractionBits, 1);
    const auto digits = static_cast<float>(magnitude - ((exponent - 1) << kFractionBits));
    float number = std::ldexp(digits, exponent - kBias - kFractionBits);
    if (magnitude > kLargest) number = kHasInfinity && magnitude == kLargest + 1 ? INFINITY : NAN;
    return bits >= 0x80 ? -number : number;
  }

  static std::uint8_t nearest(float number) {
    if (std::isnan(number)) return 0x7f;
    const float magnitude = std::min(std::abs(number), value(kLargest));
    const int exponent = std::ilogb(std::max(magnitude, value(1 << kFractionBits))) + kBias;
    const auto digits = std::lrint(std::ldexp(magnitude, kBias + kFractionBits - exponent));
    return (std::signbit(number) ? 0x80 : 0) | (((exponent - 1) << kFractionBits) + digits);
  }

  template <Operator kOp>
  static std::uint8_t combine(std::uint8_t left, std::uint8_t right) {
    const float result = memory::combine<kOp>(value(left), value(right));
    if (kOp == Operator::kSum || kOp == Operator::kProduct) return nearest(result);
    return result == value(left) || std::isnan(value(left)) ? left : right;
  }

  template <Operator kOp>
  static void reduce(void* out, const void* left, const void* right, std::size_t count) {
    static const auto kResults = [] {
      std::array<std::uint8_t, 1 << 16> results{};
      for (std::size_t pair = 0; pair < results.size(); ++pair) results[pair] = combine<kOp>(pair >> 8, pair & 0xff);
      return results;
    }();
    for (std::size_t at = 0; at < count; ++at) {
      const int pair = static_cast<const std::uint8_t*>(left)[at] << 8 | static_cast<const std::uint8_t*>(right)[at];
      static_cast<std::uint8_t*>(out)[at] = kResults[pair];
    }
  }

  static constexpr std::array kKernels = {reduce<Operator::kSum>, reduce<Operator::kProduct>, reduce<Operator::kMax>,
                                          reduce<Operator::kMin>};
};
using E4m3 = Minifloat<3, 7, 0x7e, false>;
using E5m2 = Minifloat<2, 15, 0x7b, true>;

// In the order of nccl.h. Real numbers of one byte have kernels of their own, and so are left to the processor.
constexpr std::array kOperators = {Operator::kSum, Operator::kProduct, Operator::kMax, Operator::kMin};
constexpr std::array<Element, ncclNumTypes> kElements = {
    Element::kInt8, Element::kUint8, Element::kInt32,  Element::kUint32,   Element::kInt64, Element::kUint64,
    Element::kHalf, Element::kFloat, Element::kDouble, Element::kBfloat16, Element::kUint8, Element::kUint8};

template <class Number>
clique::Scaling times(Number factor, int datatype) {
  clique::Scaling scaling{.multiply = reduction_for(ncclProd, datatype).kernel};
  std::memcpy(scaling.factor.data(), &factor, sizeof factor);
  return scaling;
}

}  // namespace

std::size_t size_of(int datatype) { return reduction_for(ncclSum, datatype).element_size; }

const Reduction& reduction_for(int op, int datatype) {
  static const auto kTable = [] {
    std::array<std::array<Reduction, ncclNumTypes>, kOperators.size()> table;
    for (std::size_t row = 0; row < table.size(); ++row) {
      for (int type = 0; type < ncclNumTypes; ++type)
        table[row][type] = Reduction::of(kOperators[row], kElements[type]);
      table[row][ncclFloat8e4m3].kernel = E4m3::kKernels[row];
      table[row][ncclFloat8e5m2].kernel = E5m2::kKernels[row];
    }
    return table;
  }();
  if (datatype < 0 || datatype >= ncclNumTypes)
    fail(Cause::kArgument, "datatype is {}, which is no datatype", datatype);
  if (op < 0 || op >= ncclNumOps) fail(Cause::kArgument, "op is {}, which is no operation", op);
  return kTable[op == ncclAvg ? ncclSum : op][datatype];
}

clique::Scaling averaging(int datatype, int ranks) {
  const float share = 1.0F / static_cast<float>(ranks);
  switch (datatype) {
      // clang-format off
    case ncclFloat16: return times(memory::Half::nearest(share), datatype);
    case ncclFloat32: return times(share, datatype);
    case ncclFloat64: return times(1.0 / ranks, datatype);
    case ncclBfloat16: return times(memory::Bfloat16::nearest(share), datatype);
    case ncclFloat8e4m3: return times(E4m3::nearest(share), datatype);
    case ncclFloat8e5m2: return times(E5m2::nearest(share), datatype);
    default: return {.divisor = ranks};
      // clang-format on
  }
}

}  // namespace baton::nccl

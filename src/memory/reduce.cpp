#include "memory/reduce.hpp"

#include <array>

#include "memory/reduce_scalar.hpp"
#include "memory/vectors.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "memory/reduce.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace baton::memory::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using enum Operator;

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

template <Operator kOp, class Number>
constexpr ReduceKernel kKernel = reduce_each<kOp, Number>;

#else

// How a vector of numbers gets from memory into lanes that can do arithmetic, and back.
template <class Number>
struct Lanes {
  static constexpr hn::ScalableTag<Number> kTag{};
  static HWY_INLINE auto load(const Number* from) { return hn::LoadU(kTag, from); }
  static HWY_INLINE void store(hn::Vec<decltype(kTag)> lanes, Number* to) { hn::StoreU(lanes, kTag, to); }
};

template <>
struct Lanes<Half> {
  static constexpr hn::ScalableTag<float> kTag{};
  static constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> kNarrow{};
  static HWY_INLINE auto load(const Half* from) {
    return hn::PromoteTo(kTag, hn::LoadU(kNarrow, reinterpret_cast<const hwy::float16_t*>(from)));
  }
  static HWY_INLINE void store(hn::Vec<decltype(kTag)> lanes, Half* to) {
    hn::StoreU(hn::DemoteTo(kNarrow, lanes), kNarrow, reinterpret_cast<hwy::float16_t*>(to));
  }
};

// Highway's own conversion to bfloat16 truncates.
template <>
struct Lanes<Bfloat16> {
  static constexpr hn::ScalableTag<float> kTag{};
  static constexpr hn::ScalableTag<std::uint32_t> kBits{};
  static constexpr hn::Rebind<std::uint16_t, hn::ScalableTag<float>> kNarrow{};
  static HWY_INLINE auto load(const Bfloat16* from) {
    const auto narrow = hn::LoadU(kNarrow, reinterpret_cast<const std::uint16_t*>(from));
    return hn::BitCast(kTag, hn::ShiftLeft<16>(hn::PromoteTo(kBits, narrow)));
  }
  static HWY_INLINE void store(hn::Vec<decltype(kTag)> lanes, Bfloat16* to) {
    const auto wide = hn::BitCast(kBits, lanes);
    const auto odd = hn::And(hn::ShiftRight<16>(wide), hn::Set(kBits, 1));
    const auto rounded =
        hn::IfThenElse(hn::RebindMask(kBits, hn::IsNaN(lanes)), hn::Or(wide, hn::Set(kBits, Bfloat16::kQuietBit)),
                       hn::Add(hn::Add(wide, odd), hn::Set(kBits, 0x7fff)));
    const auto upper = hn::BitCast(hn::ScalableTag<std::int32_t>(), hn::ShiftRight<16>(rounded));
    hn::StoreU(hn::DemoteTo(kNarrow, upper), kNarrow, reinterpret_cast<std::uint16_t*>(to));
  }
};

template <Operator kOp, class Vector>
HWY_INLINE Vector combine_lanes(Vector left, Vector right) {
  constexpr hn::DFromV<Vector> kTag;
  if constexpr (kOp == kSum) {
    return hn::Add(left, right);
  } else if constexpr (kOp == kProduct) {
    return hn::Mul(left, right);
  } else if constexpr ((kOp == kMin || kOp == kMax) && hwy::IsFloat<hn::TFromV<Vector>>()) {
    // Processors disagree about the minimum of NaNs and of zeros, but not about comparisons.
    const auto beats = kOp == kMin ? hn::Lt(right, left) : hn::Lt(left, right);
    return hn::IfThenElse(hn::Or(beats, hn::IsNaN(right)), right, left);
  } else if constexpr (kOp == kMin) {
    return hn::Min(left, right);
  } else if constexpr (kOp == kMax) {
    return hn::Max(left, right);
  } else if constexpr (kOp == kBitAnd) {
    return hn::And(left, right);
  } else if constexpr (kOp == kBitOr) {
    return hn::Or(left, right);
  } else if constexpr (kOp == kBitXor) {
    return hn::Xor(left, right);
  } else {
    constexpr Operator kOnBits = kOp == kLogicalAnd ? kBitAnd : kOp == kLogicalOr ? kBitOr : kBitXor;
    return combine_lanes<kOnBits>(hn::IfThenZeroElse(hn::Eq(left, hn::Zero(kTag)), hn::Set(kTag, 1)),
                                  hn::IfThenZeroElse(hn::Eq(right, hn::Zero(kTag)), hn::Set(kTag, 1)));
  }
}

template <Operator kOp, class Number>
void reduce_vectors(void* out, const void* left, const void* right, std::size_t count) {
  using Access = Lanes<Number>;
  constexpr std::size_t kLanes = hn::MaxLanes(Access::kTag);
  auto* results = static_cast<Number*>(out);
  const auto* lefts = static_cast<const Number*>(left);
  const auto* rights = static_cast<const Number*>(right);
  std::size_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    Access::store(combine_lanes<kOp>(Access::load(lefts + done), Access::load(rights + done)), results + done);
  }
  reduce_each<kOp, Number>(results + done, lefts + done, rights + done, count - done);
}

template <Operator kOp, class Number>
constexpr ReduceKernel best_kernel() {
  constexpr bool kFitsLane = ShortFloat<Number> || (std::is_arithmetic_v<Number> && sizeof(Number) <= 8);
  if constexpr (kFitsLane && !(kOp == kProduct && sizeof(Number) == 1)) {
    return reduce_vectors<kOp, Number>;
  } else {
    return reduce_each<kOp, Number>;
  }
}

template <Operator kOp, class Number>
constexpr ReduceKernel kKernel = best_kernel<kOp, Number>();

#endif

// Treats each element as `kParts` numbers.
template <Operator kOp, class Part, std::size_t kParts>
void reduce_parts(void* out, const void* left, const void* right, std::size_t count) {
  kKernel<kOp, Part>(out, left, right, count * kParts);
}

// One element's kernels, in the order of Operator.
using Row = std::array<ReduceKernel, static_cast<std::size_t>(kMaxLoc) + 1>;

template <class Number, class Unsigned = std::make_unsigned_t<Number>>
constexpr Row kIntegerRow = {kKernel<kSum, Unsigned>,
                             kKernel<kProduct, Unsigned>,
                             kKernel<kMin, Number>,
                             kKernel<kMax, Number>,
                             reduce_parts<kBitAnd, std::uint8_t, sizeof(Number)>,
                             reduce_parts<kBitOr, std::uint8_t, sizeof(Number)>,
                             reduce_parts<kBitXor, std::uint8_t, sizeof(Number)>,
                             kKernel<kLogicalAnd, Unsigned>,
                             kKernel<kLogicalOr, Unsigned>,
                             kKernel<kLogicalXor, Unsigned>};

template <class Number>
constexpr Row kRealRow = {kKernel<kSum, Number>, kKernel<kProduct, Number>, kKernel<kMin, Number>,
                          kKernel<kMax, Number>};

template <class Part>
constexpr Row kComplexRow = {reduce_parts<kSum, Part, 2>, reduce_each<kProduct, Complex<Part>>};

template <class Value, class Index>
constexpr Row pair_row() {
  Row row{};
  row[static_cast<std::size_t>(kMinLoc)] = reduce_each<kMinLoc, Located<Value, Index>>;
  row[static_cast<std::size_t>(kMaxLoc)] = reduce_each<kMaxLoc, Located<Value, Index>>;
  return row;
}

ReduceKernel find_kernel(Operator op, Element element) {
  // In the order of Element.
  // clang-format off
  static constexpr std::array kRows = {
      kIntegerRow<std::int8_t>, kIntegerRow<std::int16_t>, kIntegerRow<std::int32_t>, kIntegerRow<std::int64_t>,
      kIntegerRow<Int128, Uint128>,
      kIntegerRow<std::uint8_t>, kIntegerRow<std::uint16_t>, kIntegerRow<std::uint32_t>, kIntegerRow<std::uint64_t>,
      kRealRow<Half>, kRealRow<Bfloat16>, kRealRow<float>, kRealRow<double>, kRealRow<long double>, kRealRow<Quad>,
      kComplexRow<Half>, kComplexRow<float>, kComplexRow<double>, kComplexRow<long double>, kComplexRow<Quad>,
      pair_row<short, int>(), pair_row<int, int>(), pair_row<long, int>(), pair_row<float, int>(),
      pair_row<double, int>(), pair_row<long double, int>(), pair_row<float, float>(), pair_row<double, double>()};
  // clang-format on
  static_assert(kRows.size() == kElementCount);
  return kRows[static_cast<std::size_t>(element)][static_cast<std::size_t>(op)];
}

}  // namespace
}  // namespace baton::memory::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace baton::memory {

std::size_t size_of(Element element) {
  // clang-format off
  static constexpr std::array<std::uint8_t, kElementCount> kSizes = {
      1, 2, 4, 8, 16, 1, 2, 4, 8,
      2, 2, 4, 8, sizeof(long double), 16,
      4, 8, 16, 2 * sizeof(long double), 32,
      6, 8, sizeof(long) + 4, 8, 12, sizeof(long double) + 4, 8, 16};
  // clang-format on
  return kSizes[static_cast<std::size_t>(element)];
}

ReduceKernel reduce_kernel(Operator op, Element element) { return BATON_WIDEST(find_kernel)(op, element); }

}  // namespace baton::memory
#endif

// Every test runs with each set of vector instructions that this processor has.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "memory/copy.hpp"
#include "memory/numbers.hpp"
#include "memory/reduce.hpp"
#include "os/settings.hpp"

namespace baton::memory {
namespace {

using Bytes = std::vector<std::byte>;
using enum Operator;

void allow_vectors(const char* widest) {
  for (os::Setting* setting : os::settings()) {
    if (std::strcmp(setting->name, "BATON_VECTORS") == 0) return setting->set(widest);
  }
  FAIL() << "BATON_VECTORS is gone";
}

class Kernels : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { allow_vectors(GetParam()); }

  Bytes noise(std::size_t size) {
    Bytes result(size);
    for (std::byte& byte : result) byte = static_cast<std::byte>(random_() >> 8);
    return result;
  }

  // Many zeros and ties among the noise.
  Bytes operands(Element element, std::size_t count) {
    const std::size_t size = size_of(element);
    Bytes result = noise(count * size + 1);
    for (std::size_t at = 1; at < result.size(); at += size) {
      if (random_() % 3 == 0) std::fill_n(&result[at], size - random_() % 2, std::byte{0});
    }
    return result;
  }

 private:
  std::minstd_rand random_{1};
};
INSTANTIATE_TEST_SUITE_P(Vectors, Kernels, testing::Values("baseline", "avx2", "avx512"));

// Enough copies to fill the widest vector and leave a tail. All must agree.
template <class Number>
Number reduced(Operator op, Element element, Number left, Number right) {
  EXPECT_EQ(size_of(element), sizeof(Number));
  std::vector<Number> lefts(67, left);
  const std::vector<Number> rights(67, right);
  reduce_kernel(op, element)(lefts.data(), lefts.data(), rights.data(), lefts.size());
  if constexpr (sizeof(Number) <= 8) {
    using Bits = std::array<std::byte, sizeof(Number)>;
    EXPECT_TRUE(std::bit_cast<Bits>(lefts.front()) == std::bit_cast<Bits>(lefts.back()));
  }
  return lefts.front();
}

TEST_P(Kernels, StreamingCopyTakesAnyAlignmentAndStaysInside) {
  const Bytes from = noise(5000);
  for (const std::size_t size : {0, 1, 63, 64, 65, 127, 128, 255, 256, 321, 1000, 4096, 4799}) {
    for (std::size_t skew = 0; skew < 130; ++skew) {
      Bytes to(5000);
      Bytes expected = to;
      std::copy_n(&from[skew % 7], size, &expected[skew]);
      copy(&to[skew], &from[skew % 7], size, Stores::kStreaming);
      ASSERT_TRUE(to == expected) << size << " bytes at " << skew;
    }
  }
}

// Arithmetic on two NaNs may keep the bits of either, so the right operands of sums and products get none.
void clear_nans(Bytes& operands, Element element) {
  if (element < Element::kHalf) return;
  for (std::size_t at = 2; at < operands.size(); at += 2) operands[at] &= std::byte{0xbf};
}

TEST_P(Kernels, ReductionsGiveTheBitsOfTheBaselineAtAnyAlignment) {
  constexpr std::size_t kCount = 1003;
  for (std::size_t e = 0; e <= static_cast<std::size_t>(Element::kDouble); ++e) {
    for (std::size_t o = 0; o <= static_cast<std::size_t>(kLogicalXor); ++o) {
      const auto element = static_cast<Element>(e);
      const auto op = static_cast<Operator>(o);
      allow_vectors("baseline");
      const ReduceKernel baseline = reduce_kernel(op, element);
      allow_vectors(GetParam());
      ASSERT_EQ(baseline != nullptr, element < Element::kHalf || op <= kMax);
      if (baseline == nullptr) continue;

      const Bytes left = operands(element, kCount);
      Bytes right = operands(element, kCount);
      if (op <= kProduct) clear_nans(right, element);
      Bytes expected = right;
      baseline(&expected[1], &left[1], &right[1], kCount);
      reduce_kernel(op, element)(&right[1], &left[1], &right[1], kCount);
      EXPECT_TRUE(right == expected) << "element " << e << ", operator " << o;
    }
  }
}

TEST_P(Kernels, IntegersWrapAndKeepTheirSign) {
  EXPECT_EQ(reduced<std::int32_t>(kSum, Element::kInt32, INT32_MAX, 1), INT32_MIN);
  EXPECT_EQ(reduced<std::uint16_t>(kProduct, Element::kUint16, 65535, 65535), 1);
  EXPECT_EQ(reduced<std::int8_t>(kProduct, Element::kInt8, -3, 5), -15);
  EXPECT_EQ(reduced<std::int64_t>(kProduct, Element::kInt64, -(1LL << 33), 1 << 20), -(1LL << 53));
  EXPECT_EQ(reduced<std::int64_t>(kMin, Element::kInt64, 1, -1), -1);
  EXPECT_EQ(reduced<std::uint64_t>(kMax, Element::kUint64, 1, UINT64_MAX), UINT64_MAX);
  EXPECT_TRUE(reduced<Int128>(kSum, Element::kInt128, UINT64_MAX, 1) == Int128{1} << 64);
  EXPECT_TRUE(reduced<Int128>(kMin, Element::kInt128, 1, -1) == -1);
}

TEST_P(Kernels, LogicalAndBitwiseOperatorsDiffer) {
  const auto of_ints = [](Operator op, int left, int right) { return reduced(op, Element::kInt32, left, right); };
  EXPECT_EQ(of_ints(kBitAnd, 0x600, 0x300), 0x200);
  EXPECT_EQ(of_ints(kBitOr, 0x600, 0x300), 0x700);
  EXPECT_EQ(of_ints(kBitXor, 0x600, 0x300), 0x500);
  EXPECT_EQ(of_ints(kLogicalAnd, 0x400, 2), 1);
  EXPECT_EQ(of_ints(kLogicalAnd, 0x400, 0), 0);
  EXPECT_EQ(of_ints(kLogicalOr, 0, -7), 1);
  EXPECT_EQ(of_ints(kLogicalXor, 4, 2), 0);
  EXPECT_EQ(of_ints(kLogicalXor, 0, 2), 1);
}

TEST_P(Kernels, NanWinsFromEitherSide) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  for (const Operator op : {kMin, kMax}) {
    EXPECT_TRUE(std::isnan(reduced(op, Element::kDouble, nan, 1.0)));
    EXPECT_TRUE(std::isnan(reduced(op, Element::kDouble, 1.0, nan)));
  }
  EXPECT_EQ(reduced(kMin, Element::kLongDouble, 2.0L, -1.0L), -1.0L);
  EXPECT_TRUE(reduced<Quad>(kSum, Element::kQuad, 1, 0x1p-100) - 1 == 0x1p-100);
}

TEST_P(Kernels, ShortFloatsRoundToNearestEven) {
  const auto half_sum = [](float left, float right) {
    return static_cast<float>(reduced(kSum, Element::kHalf, Half::nearest(left), Half::nearest(right)));
  };
  EXPECT_EQ(half_sum(2048, 1), 2048);
  EXPECT_EQ(half_sum(2048, 3), 2052);
  EXPECT_EQ(half_sum(0x1p-24F, 0x1p-24F), 0x1p-23F);
  EXPECT_EQ(half_sum(65504, 15), 65504);
  EXPECT_TRUE(std::isinf(half_sum(65504, 16)));
  const auto bfloat_sum = [](float left, float right) {
    return static_cast<float>(reduced(kSum, Element::kBfloat16, Bfloat16::nearest(left), Bfloat16::nearest(right)));
  };
  EXPECT_EQ(bfloat_sum(256, 1), 256);
  EXPECT_EQ(bfloat_sum(256, 3), 260);
}

TEST_P(Kernels, ComplexNumbersAddAndMultiplyOnly) {
  const auto product = reduced<Complex<double>>(kProduct, Element::kDoubleComplex, {1, 2}, {3, 4});
  EXPECT_TRUE(product.real == -5 && product.imaginary == 10);
  const auto sum = reduced<Complex<float>>(kSum, Element::kFloatComplex, {1, 2}, {3, 4});
  EXPECT_TRUE(sum.real == 4 && sum.imaginary == 6);
  EXPECT_EQ(reduce_kernel(kMax, Element::kFloatComplex), nullptr);
}

TEST_P(Kernels, TiedLocationsGiveTheLowerIndex) {
  using Pair = Located<double, int>;
  const auto index = [](Operator op, Pair left, Pair right) {
    return int{reduced(op, Element::kDoubleInt, left, right).index};
  };
  EXPECT_EQ(index(kMinLoc, {2, 0}, {1, 5}), 5);
  EXPECT_EQ(index(kMaxLoc, {2, 7}, {1, 5}), 7);
  EXPECT_EQ(index(kMaxLoc, {1, 7}, {1, 5}), 5);
  EXPECT_EQ(index(kMinLoc, {1, 5}, {1, 7}), 5);
  EXPECT_EQ((int{reduced<Located<short, int>>(kMaxLoc, Element::kShortInt, {-1, 1}, {3, 2}).index}), 2);
  EXPECT_EQ(reduce_kernel(kSum, Element::kDoubleInt), nullptr);
}

TEST(Half, EveryNumberSurvivesWidening) {
  for (std::uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const auto wide = static_cast<float>(Half{static_cast<std::uint16_t>(bits)});
    ASSERT_EQ(Half::nearest(wide).bits, std::isnan(wide) ? bits | 0x200 : bits);
  }
}

}  // namespace
}  // namespace baton::memory

// The kinds of element that C++20 has no portable type for.
#pragma once

#include <bit>
#include <cfloat>
#include <cstdint>

namespace baton::memory {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

// IEEE 754 binary128.
#if LDBL_MANT_DIG == 113
using Quad = long double;
#else
__extension__ using Quad = __float128;
#endif

// IEEE 754 binary16. It converts as F16C and NEON do: to the nearest value, ties to even, and NaNs become quiet.
struct Half {
  std::uint16_t bits;

  static constexpr Half nearest(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = wide & 0x7fff'ffff;
    std::uint32_t narrow = 0;
    if (magnitude > 0x7f80'0000) {
      narrow = 0x7e00 | (magnitude >> 13 & 0x3ff);
    } else if (magnitude >= std::bit_cast<std::uint32_t>(0x1p16F)) {
      narrow = 0x7c00;
    } else if (magnitude < std::bit_cast<std::uint32_t>(0x1p-14F)) {
      // The last place of 0.5F is that of a subnormal Half, so the addition does the rounding.
      narrow = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ff;
    } else {
      narrow = (magnitude - kRebias + 0xfff + (magnitude >> 13 & 1)) >> 13;
    }
    return {static_cast<std::uint16_t>((wide >> 16 & 0x8000) | narrow)};
  }

  constexpr explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7fffU;
    std::uint32_t wide = (magnitude << 13) + kRebias;
    if (magnitude >= 0x7c00) wide += kRebias;
    if (magnitude < 0x400) wide = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>((bits & 0x8000U) << 16 | wide);
  }

  static constexpr std::uint32_t kRebias = (127 - 15) << 23;
};

// The upper half of a float.
struct Bfloat16 {
  std::uint16_t bits;

  static constexpr Bfloat16 nearest(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (wide & 0x7fff'ffff) > 0x7f80'0000;
    return {static_cast<std::uint16_t>((is_nan ? wide | kQuietBit : wide + 0x7fff + (wide >> 16 & 1)) >> 16)};
  }

  constexpr explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  static constexpr std::uint32_t kQuietBit = 0x40'0000;
};

template <class Part>
struct Complex {
  Part real;
  Part imaginary;
};

template <class Value, class Index>
struct [[gnu::packed]] Located {
  Value value;
  Index index;
};

}  // namespace baton::memory

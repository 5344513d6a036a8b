// Chooses among the copies of a kernel that Highway compiles, one for each set of vector instructions.
//
// Only Highway's headers are used. Its own dispatch lives in a shared library that takes over 4 ms to load, because
// it calibrates a timer. Include this file before any of Highway's.
#pragma once

#include <cstdint>
#include <type_traits>

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_DISABLE_PCLMUL_AES

namespace baton::memory {

enum class Vectors : std::uint8_t {
  kBaseline,  // what the compiler may assume: scalar code on x86-64, NEON on AArch64
  kAvx2,
  kAvx512,
};

// The widest set that the processor has and BATON_VECTORS allows.
Vectors usable_vectors();

// The copy for the widest usable set. A copy is null where it was not compiled.
template <class Function>
Function* widest_of(Function* baseline, std::type_identity_t<Function*> avx2, std::type_identity_t<Function*> avx512) {
  const Vectors usable = usable_vectors();
  if (usable >= Vectors::kAvx512 && avx512 != nullptr) return avx512;
  return usable >= Vectors::kAvx2 && avx2 != nullptr ? avx2 : baseline;
}

}  // namespace baton::memory

// The best copy of a function that was defined in HWY_NAMESPACE.
#define BATON_WIDEST(function) \
  ::baton::memory::widest_of(&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))

#include "memory/vectors.hpp"

#include <algorithm>

#include "os/settings.hpp"

namespace baton::memory {
namespace {

os::Setting widest_allowed(
    "BATON_VECTORS", os::Setting::Type::kChoice, "avx512",
    "The widest x86 vector instructions to copy, pack and reduce with, if the processor has them",
    "baseline|avx2|avx512");

Vectors detect() noexcept {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return Vectors::kBaseline;
  }
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return avx512 ? Vectors::kAvx512 : Vectors::kAvx2;
#else
  return Vectors::kBaseline;
#endif
}

const Vectors kPresent = detect();

}  // namespace

Vectors usable_vectors() { return std::min(kPresent, static_cast<Vectors>(widest_allowed.number())); }

}  // namespace baton::memory

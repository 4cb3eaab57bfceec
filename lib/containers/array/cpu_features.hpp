#pragma once

namespace lamellar::detail {

#ifdef __x86_64__
/// The CPUs before VBMI2 lower their clock for AVX-512, by more than it gains.
inline bool has_fast_avx512() noexcept {
  return __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vbmi2");
}
#endif

}  // namespace lamellar::detail

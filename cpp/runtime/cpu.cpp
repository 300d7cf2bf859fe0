#include "runtime/cpu.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace eigenwhite {

std::vector<std::string> supported_instruction_sets() {
  std::vector<std::string> sets{"baseline"};
#ifdef __x86_64__
  // The builtin reads CPUID, and XCR0 for whether the system saves the wide registers.
  // Every CPU with AVX2 has F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.emplace_back("avx2");
  unsigned features, unused;
  if (__get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && features & 1 << 4)
    sets.emplace_back("avx2-vnni");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512vnni")) {
    sets.emplace_back("avx512");
  }
#endif
  return sets;
}

}  // namespace eigenwhite

#include "runtime/cpu.hpp"

namespace eigenwhite {

std::vector<std::string> supported_instruction_sets() {
  std::vector<std::string> sets{"baseline"};
#ifdef __x86_64__
  // The builtin reads CPUID, and XCR0 for whether the system saves the wide registers.
  // Every CPU with AVX2 has F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.emplace_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512vnni")) {
    sets.emplace_back("avx512");
  }
#endif
  return sets;
}

}  // namespace eigenwhite

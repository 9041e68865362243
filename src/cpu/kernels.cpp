#include "cpu/kernels.h"

#include <algorithm>
#include <cstdlib>

#include "core/check.h"

namespace bitmill::cpu {

// kernels/table.cpp is compiled once into each of these namespaces.
namespace scalar {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

std::vector<const Kernels*> runnable_kernels() {
  std::vector<const Kernels*> tables{&scalar::kKernels};
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return tables;
  }
  tables.push_back(&avx2::kKernels);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
    tables.push_back(&avx512::kKernels);
  }
#endif
  return tables;
}

const Kernels& select_kernels() {
  const char* setting = std::getenv("BITMILL_ISA");
  const std::string_view cap = setting == nullptr ? "" : setting;
  require(cap.empty() || cap == "scalar" || cap == "avx2" || cap == "avx512",
          "BITMILL_ISA is '{}'; it must be scalar, avx2 or avx512", cap);
  const std::vector<const Kernels*> tables = runnable_kernels();
  const auto named = std::ranges::find(tables, cap, &Kernels::isa);
  return named == tables.end() ? *tables.back() : **named;
}

}  // namespace bitmill::cpu

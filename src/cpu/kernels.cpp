#include "cpu/kernels.h"

#include <algorithm>
#include <cstdlib>

#include "core/check.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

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
// And kernels/quads.cpp into these.
namespace avx2_vnni {
extern const Dots kQuads;
}
namespace avx512_vnni {
extern const Dots kQuads;
}

// And kernels/bits.cpp into these.
namespace avx2_bits {
extern const Bits kBits;
}
namespace avx512_bits {
extern const Bits kBits;
}

namespace {

/// From the narrowest on.
constexpr std::array<std::string_view, 4> kNames = {"scalar", "avx2", "avx2-vnni", "avx512"};

std::vector<Kernels> find_runnable() {
  std::vector<Kernels> tables{scalar::kKernels};
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return tables;
  }
  tables.push_back(avx2::kKernels);
  tables.back().bits = avx2_bits::kBits;
  if (std::array<unsigned, 4> id{};
      __get_cpuid_count(7, 1, id.data(), &id[1], &id[2], &id[3]) != 0 &&
      (id[0] & bit_AVXVNNI) != 0) {
    tables.push_back(tables.back());
    tables.back().isa = "avx2-vnni";
    tables.back().quads = avx2_vnni::kQuads;
  }
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
    tables.push_back(avx512::kKernels);
    tables.back().bits =
        __builtin_cpu_supports("avx512vbmi") ? avx512_bits::kBits : avx2_bits::kBits;
    if (__builtin_cpu_supports("avx512vnni")) tables.back().quads = avx512_vnni::kQuads;
  }
#endif
  return tables;
}

}  // namespace

const std::vector<Kernels>& runnable_kernels() {
  static const std::vector<Kernels> kTables = find_runnable();
  return kTables;
}

const Kernels& select_kernels() {
  const char* setting = std::getenv("BITMILL_ISA");
  const std::string_view name = setting == nullptr || *setting == '\0' ? kNames.back() : setting;
  const auto* cap = std::ranges::find(kNames, name);
  require(cap != kNames.end(), "BITMILL_ISA is '{}'; it must be scalar, avx2, avx2-vnni or avx512",
          name);
  const std::vector<Kernels>& tables = runnable_kernels();
  return *std::find_if(tables.rbegin(), tables.rend(), [&](const Kernels& table) {
    return std::ranges::find(kNames, table.isa) <= cap;
  });
}

}  // namespace bitmill::cpu

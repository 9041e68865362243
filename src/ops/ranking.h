// Sorting floats as integers, which is both faster and a total order.
#pragma once

#include <bit>
#include <cmath>

#include "bitmill/dims.h"

namespace bitmill {

/// Grows with x. Every NaN is the largest, and the two zeros are equal.
inline std::uint32_t rank_of(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x + 0.F);
  if (std::isnan(x)) return ~0U;
  return bits ^ (-(bits >> 31) | 1U << 31);
}

/// Of two equal ranks, the earlier position has the larger key.
inline std::uint64_t ranking_key(std::uint32_t rank, Index position) {
  return std::uint64_t{rank} << 32 | ~static_cast<std::uint32_t>(position);
}
inline Index rank_in(std::uint64_t key) { return static_cast<Index>(key >> 32); }
inline Index position_in(std::uint64_t key) { return ~static_cast<std::uint32_t>(key); }

}  // namespace bitmill

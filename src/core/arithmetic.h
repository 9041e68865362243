// Whole-number helpers.
#pragma once

#include <cstddef>

#include "bitmill/dims.h"

namespace bitmill {

/// For a >= 0 and b > 0.
constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }

/// The indices begin, begin + 1, ..., end - 1.
struct Interval {
  Index begin = 0;
  Index end = 0;

  constexpr Index size() const { return end - begin; }
};

/// Piece number `index` when `count` things are cut into `pieces` runs of nearly equal length.
/// The first piece is never empty.
constexpr Interval share_of(Index count, Index pieces, Index index) {
  return {ceil_div(count * index, pieces), ceil_div(count * (index + 1), pieces)};
}

constexpr std::size_t hash_combine(std::size_t seed, std::size_t value) {
  const std::size_t mixed = (seed ^ value) * 0x9E3779B97F4A7C15U;  // 2^64 over the golden ratio
  return mixed ^ (mixed >> 32);
}

}  // namespace bitmill

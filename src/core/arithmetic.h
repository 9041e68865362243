// Whole-number helpers.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <type_traits>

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
  constexpr Interval operator+(Index shift) const { return {begin + shift, end + shift}; }
};

/// Piece number `index` when `count` things are cut into `pieces` runs of nearly equal length.
/// The first piece is never empty.
constexpr Interval share_of(Index count, Index pieces, Index index) {
  return {ceil_div(count * index, pieces), ceil_div(count * (index + 1), pieces)};
}

/// Cuts an interval of row-major positions at the ends of rows, and calls `visit(row, columns)`.
void for_each_row_piece(Interval positions, Index width, auto&& visit) {
  for (Index row = positions.begin / width; row * width < positions.end; ++row) {
    visit(row, Interval{std::max<Index>(positions.begin - row * width, 0),
                        std::min(positions.end - row * width, width)});
  }
}

/// Converts a real number without undefined behaviour: an integer saturates, and takes NaN as 0.
template <class T>
T narrow(double x) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(x)) return 0;
    if (x <= static_cast<double>(Limits::min())) return Limits::min();
    if (x >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(x);
}

constexpr std::size_t hash_combine(std::size_t seed, std::size_t value) {
  const std::size_t mixed = (seed ^ value) * 0x9E3779B97F4A7C15U;  // 2^64 over the golden ratio
  return mixed ^ (mixed >> 32);
}

}  // namespace bitmill

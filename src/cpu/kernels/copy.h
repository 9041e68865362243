// Copying, filling and transposing matrices.
#pragma once

#include "cpu/kernels/simd.h"

namespace bitmill::cpu::BITMILL_TARGET {

/// Sorting a square's elements into even and odd places rotates the bits of their positions by one.
/// After log2(kLanes) rounds, the row's bits and the column's have changed places.
template <int Rounds = kLanes>
void transpose_square(Vec (&square)[kLanes]) {
  if constexpr (Rounds > 1) {
    Vec sorted[kLanes];
    unroll<kLanes / 2>([&](auto i) {
      sorted[i] = even_lanes(square[2 * i], square[2 * i + 1]);
      sorted[i + kLanes / 2] = odd_lanes(square[2 * i], square[2 * i + 1]);
    });
    unroll<kLanes>([&](auto i) { square[i] = sorted[i]; });
    transpose_square<Rounds / 2>(square);
  }
}

/// target[r * to + c] = source[c * from + r]
inline void transpose(const float* source, Index from, float* target, Index to, Index rows,
                      Index columns) {
  Index r = 0;
  for (; columns == 3 && to == 3 && r + kLanes <= rows; r += kLanes) {  // A picture's colours.
    store_interleaved(load(source + r), load(source + from + r), load(source + 2 * from + r),
                      target + 3 * r);
  }
  for (; r < rows; r += kLanes) {
    const FirstLanes down(rows - r);
    for (Index c = 0; c < columns; c += kLanes) {
      const FirstLanes across(columns - c);
      Vec square[kLanes];
      unroll<kLanes>([&](auto i) {
        square[i] = c + i < columns ? down.load(source + (c + i) * from + r) : Vec(0.F);
      });
      transpose_square(square);
      unroll<kLanes>([&](auto i) {
        if (r + i < rows) across.store(square[i], target + (r + i) * to + c);
      });
    }
  }
}

[[gnu::flatten]] inline void copy(const float* source, Strides from, float* target, Strides to,
                                  Index rows, Index columns) {
  if (to.column == 1 && from.column > 1 && from.row == 1) {
    return transpose(source, from.column, target, to.row, rows, columns);
  }
  for (Index r = 0; r < rows; ++r) {
    const float* x = source + r * from.row;
    float* y = target + r * to.row;
    if (to.column == 1 && from.column == 1) {
      for_each_vector(columns, [&](Index c, auto lanes) { lanes.store(lanes.load(x + c), y + c); });
    } else if (to.column == 1 && from.column == 0) {
      const Vec fill = first_lane(FirstLanes(1).load(x));
      for_each_vector(columns, [&](Index c, auto lanes) { lanes.store(fill, y + c); });
    } else {
      for (Index c = 0; c < columns; ++c)
        std::memcpy(y + c * to.column, x + c * from.column, sizeof(float));
    }
  }
}

}  // namespace bitmill::cpu::BITMILL_TARGET

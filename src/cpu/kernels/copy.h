// Copying, filling and transposing matrices.
#pragma once

#include "cpu/kernels/integers.h"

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
template <class T>
void transpose(const T* source, Index from, T* target, Index to, Index rows, Index columns) {
  Index r = 0;
  for (; columns == 3 && to == 3 && r + kLanes <= rows; r += kLanes) {  // A picture's colours.
    const auto plane = [&](Index i) { return load_lanes(source + i * from + r, AllLanes()); };
    store_interleaved(plane(0), plane(1), plane(2), target + 3 * r);
  }
  for (; columns == 2 && to == 2 && r < rows;
       r += kLanes) {  // A shuffle of two groups of channels.
    const FirstLanes down(rows - r);
    const Vec a = load_lanes(source + r, down);
    const Vec b = load_lanes(source + from + r, down);
    store_lanes(interleaved<0>(a, b), target + 2 * r, FirstLanes(2 * (rows - r)));
    if (2 * (rows - r) > kLanes)
      store_lanes(interleaved<1>(a, b), target + 2 * r + kLanes,
                  FirstLanes(2 * (rows - r) - kLanes));
  }
  for (; r < rows; r += kLanes) {
    const FirstLanes down(rows - r);
    for (Index c = 0; c < columns; c += kLanes) {
      const FirstLanes across(columns - c);
      Vec square[kLanes];
      unroll<kLanes>([&](auto i) {
        square[i] = c + i < columns ? load_lanes(source + (c + i) * from + r, down) : Vec(0.F);
      });
      transpose_square(square);
      unroll<kLanes>([&](auto i) {
        if (r + i < rows) store_lanes(square[i], target + (r + i) * to + c, across);
      });
    }
  }
}

template <class From, class To>
[[gnu::flatten]] void copy(const void* first, Strides from, void* first_target, Strides to,
                           Index rows, Index columns) {
  const auto* source = static_cast<const From*>(first);
  auto* target = static_cast<To*>(first_target);
  if constexpr (std::is_same_v<From, To>) {
    if (to.column == 1 && from.column > 1 && from.row == 1)
      return transpose(source, from.column, target, to.row, rows, columns);
  }
  for (Index r = 0; r < rows; ++r) {
    const From* x = source + r * from.row;
    To* y = target + r * to.row;
    if (sizeof(To) == 1 && to.column == 1 && from.column <= 1 && columns > kLanes) {
      from.column == 0 ? std::memset(y, static_cast<int>(*x), columns) : std::memcpy(y, x, columns);
    } else if (to.column == 1 && from.column == 1) {
      for_each_vector(columns, [&](Index c, auto lanes) {
        store_lanes(load_lanes(x + c, lanes), y + c, lanes);
      });
    } else if (to.column == 1 && from.column == 0) {
      const Vec fill = first_lane(load_lanes(x, FirstLanes(1)));
      for_each_vector(columns, [&](Index c, auto lanes) { store_lanes(fill, y + c, lanes); });
    } else {
      for (Index c = 0; c < columns; ++c) y[c * to.column] = x[c * from.column];
    }
  }
}

}  // namespace bitmill::cpu::BITMILL_TARGET

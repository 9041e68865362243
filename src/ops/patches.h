// Operators that list the elements of each window.
#pragma once

#include "ops/convolution.h"

namespace bitmill {

/// From [N, spatial..., C] to [N, out..., taps * C]. The padding is zeros.
struct Patches {
  static constexpr std::string_view name = "Patches";
  Dims kernel;
  Window window;
  BITMILL_ATTRIBUTES(kernel, window);

  Value expand(Value x) const;
};

/// Adds the windows [N, C * taps, windows] up into a picture [N, C, extents...].
struct AddPatches {
  static constexpr std::string_view name = "AddPatches";
  static constexpr bool computes = true;
  static constexpr int first_known_input = 1;
  Window window;
  BITMILL_ATTRIBUTES(window);

  Value expand(Value x, Value extents, Value kernel) const;
};

/// Where in x [N, C, spatial...] a pool finds each maximum first, as a row-major position.
struct PoolIndices {
  static constexpr std::string_view name = "PoolIndices";
  static constexpr bool computes = true;
  Pool pool;
  Index first_axis = 0;       ///< Earlier axes do not count.
  bool column_major = false;  ///< Among the spatial axes.
  BITMILL_ATTRIBUTES(pool, first_axis, column_major);

  Value expand(Value x) const;
};

/// Pools x [N, spatial..., C] to `extents`. Along an axis of n, output i of m covers the inputs
/// from floor(i n / m) up to ceil((i + 1) n / m). A maximum also gives its spatial position.
struct AdaptivePool {
  static constexpr std::string_view name = "AdaptivePool";
  static constexpr bool computes = true;
  static constexpr int first_known_input = 1;
  Reducer reducer = Reducer::mean;
  BITMILL_ATTRIBUTES(reducer);

  int result_count() const { return reducer == Reducer::max ? 2 : 1; }
  Values expand(Value x, Value extents) const;
};

}  // namespace bitmill

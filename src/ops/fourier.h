// Fourier transforms, as matrix products: so they run on the same kernels as everything else.
// The last axis of a signal holds a real and an imaginary part, or a real part alone.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Transforms along each of `axes`, which count among the axes before the last. The optional
/// `lengths` cut or pad them first; -1 leaves one as it is.
struct Fourier {
  static constexpr std::string_view name = "Fourier";
  static constexpr bool computes = true;
  static constexpr int first_known_input = 1;
  bool inverse = false;
  /// The signal is real, and its spectrum has only n / 2 + 1 bins along the last of `axes`.
  bool one_sided = false;
  BITMILL_ATTRIBUTES(inverse, one_sided);

  Value expand(Value x, Value axes, Value lengths) const;
};

/// From [..., samples, parts] to [..., frames, bins, 2]. Either `window` or `length` may be absent.
/// A window that is shorter than a frame lies in its middle.
struct ShortTimeFourier {
  static constexpr std::string_view name = "ShortTimeFourier";
  static constexpr bool computes = true;
  static constexpr int first_known_input = 2;
  bool one_sided = true;
  BITMILL_ATTRIBUTES(one_sided);

  Value expand(Value x, Value window, Value length, Value step) const;
};

/// Triangular filters [length / 2 + 1, count] whose corners lie on whole bins, spaced evenly in
/// mel.
struct MelFilters {
  static constexpr std::string_view name = "MelFilters";
  static constexpr int first_known_input = 0;

  Value expand(Value count, Value length, Value rate, Value low, Value high) const;
};

}  // namespace bitmill

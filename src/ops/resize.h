// Resizing, one axis at a time.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// y[..., i, ...] = sum over t of weights[i, t] * x[..., sources[i, t], ...], along `axis`.
struct Resample {
  static constexpr std::string_view name = "Resample";
  Index axis = 0;
  BITMILL_ATTRIBUTES(axis);

  TensorType infer(Value x, Value sources, Value weights) const;
  Value expand(Value x, Value sources, Value weights) const;
};

/// Takes either `scales` or `sizes`, with one entry for each of `axes` (by default, all).
/// `region` is for `Mapping::crop`: all the starts, then all the ends, from 0 to 1.
struct Resize {
  enum class Filter { nearest, linear, cubic };
  /// How an output's index maps to a place in the input.
  enum class Mapping {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    tf_half_pixel,
    align_corners,
    asymmetric,
    whole_pixels,  ///< Like half_pixel, but by the ratio of the lengths, whatever the scale.
    crop,
  };
  enum class Rounding { half_down, half_up, down, up, up_if_shrinking };
  /// Where the filter is stretched by the inverse of the scale, if any axis shrinks.
  enum class Antialias { none, shrinking_axes, all_axes };
  /// With `sizes`: reach each of them, or keep the proportions and stay within or cover them.
  enum class Fit { stretch, within, cover };

  static constexpr std::string_view name = "Resize";
  static constexpr bool computes = true;
  static constexpr int first_known_input = 1;
  Filter filter = Filter::nearest;
  Mapping mapping = Mapping::half_pixel;
  Rounding rounding = Rounding::half_down;
  Fit fit = Fit::stretch;
  float cubic_coefficient = -0.75F;
  bool exclude_outside = false;  ///< Taps beyond the edge get no weight, rather than the edge's.
  Antialias antialias = Antialias::none;
  bool keep_equal_lengths = false;  ///< An axis whose length stays is left alone, at any scale.
  float outside_value = 0;          ///< Where a crop reaches beyond the input.
  BITMILL_ATTRIBUTES(filter, mapping, rounding, fit, cubic_coefficient, exclude_outside, antialias,
                     keep_equal_lengths, outside_value);

  Value expand(Value x, Value scales, Value sizes, Value axes, Value region) const;
};

/// Keys's cubic filter, whose slope at distance one is `a`.
double cubic_weight(double distance, double a);

}  // namespace bitmill

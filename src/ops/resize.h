// Resizing, one axis at a time.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// y[..., i, ...] = sum over t of weights[i, t] * x[..., sources[i, t], ...], along `axis`.
struct Resample {
  static constexpr std::string_view name = "Resample";
  Index axis = 0;
  void attributes(auto&& visit) { visit("axis", axis); }

  TensorType infer(Value x, Value sources, Value weights) const;
  Value expand(Value x, Value sources, Value weights) const;
};

/// Takes either `scales` or `sizes`, with one entry for each of `axes` (by default, all).
struct Resize {
  enum class Filter { nearest, linear, cubic };
  /// How an output's index maps to a place in the input.
  enum class Mapping {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    tf_half_pixel,
    align_corners,
    asymmetric
  };
  enum class Rounding { half_down, half_up, down, up, up_if_shrinking };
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
  bool antialias = false;        ///< When shrinking, the filter widens to cover the input.
  void attributes(auto&& visit) {
    visit("filter", filter);
    visit("mapping", mapping);
    visit("rounding", rounding);
    visit("fit", fit);
    visit("cubic_coefficient", cubic_coefficient);
    visit("exclude_outside", exclude_outside);
    visit("antialias", antialias);
  }

  Value expand(Value x, Value scales, Value sizes, Value axes) const;
};

/// Keys's cubic filter, whose slope at distance one is `a`.
double cubic_weight(double distance, double a);

}  // namespace bitmill

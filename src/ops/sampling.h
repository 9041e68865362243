// Operators that read a picture between its pixels. Channels come last.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Reads x [N, spatial..., C] at the points grid [N, out..., axes]. A point lists the innermost
/// axis first, and runs from -1 to 1 across the picture.
struct GridSample {
  enum class Filter { nearest, linear, cubic };
  enum class Outside { zeros, border, reflection };

  static constexpr std::string_view name = "GridSample";
  static constexpr bool computes = true;
  Filter filter = Filter::linear;
  Outside outside = Outside::zeros;
  bool align_corners = false;  ///< -1 and 1 are the centres of the end pixels, not their edges.
  void attributes(auto&& visit) {
    visit("filter", filter);
    visit("outside", outside);
    visit("align_corners", align_corners);
  }

  TensorType infer(Value x, Value grid) const;
  void evaluate(const Tensor& x, const Tensor& grid, const Tensor& y) const;
};

/// Cuts each region (left, top, right, bottom) of x [N, H, W, C] into bins, and averages bilinear
/// samples over each. Gives [regions, bins..., C].
struct RoiAlign {
  static constexpr std::string_view name = "RoiAlign";
  static constexpr bool computes = true;
  Dims bins;
  Index samples = 0;  ///< Along each axis of a bin; 0 takes about one for each pixel.
  float scale = 1;    ///< From a region's units to pixels.
  bool half_pixel = true;
  void attributes(auto&& visit) {
    visit("bins", bins);
    visit("samples", samples);
    visit("scale", scale);
    visit("half_pixel", half_pixel);
  }

  TensorType infer(Value x, Value regions, Value sample_of_region) const;
  void evaluate(const Tensor& x, const Tensor& regions, const Tensor& sample_of_region,
                const Tensor& y) const;
};

}  // namespace bitmill

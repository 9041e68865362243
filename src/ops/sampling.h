// Operators that read a picture between its pixels. Channels come last.
#pragma once

#include "graph/graph.h"
#include "ops/window.h"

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
  BITMILL_ATTRIBUTES(filter, outside, align_corners);

  TensorType infer(Value x, Value grid) const;
  void evaluate(const Tensor& x, const Tensor& grid, const Tensor& y) const;
};

/// The grid [N, spatial..., axes] that the matrices `theta` [N, axes, axes + 1] make of a picture
/// of `shape` [N, C, spatial...].
struct AffineGrid {
  static constexpr std::string_view name = "AffineGrid";
  static constexpr bool computes = true;
  static constexpr int first_known_input = 1;
  bool align_corners = false;
  BITMILL_ATTRIBUTES(align_corners);

  Value expand(Value theta, Value shape) const;
};

/// The taps of each window as [N, windows, taps, C], each moved by its own offset and read between
/// the pixels. `offsets` is [N, out..., G * taps * axes], where G runs of channels move apart.
struct DeformedWindows {
  static constexpr std::string_view name = "DeformedWindows";
  Window window;
  Dims kernel;
  bool fades_out = true;  ///< Into zeros around the picture, rather than ending at its edges.
  BITMILL_ATTRIBUTES(window, kernel, fades_out);

  TensorType infer(Value x, Value offsets) const;
  void evaluate(const Tensor& x, const Tensor& offsets, const Tensor& y) const;
};

/// A convolution over `DeformedWindows`, whose taps the optional `mask` [N, out..., G * taps]
/// scales.
struct DeformableConvolution {
  static constexpr std::string_view name = "DeformableConvolution";
  static constexpr bool computes = true;
  Window window;
  Index groups = 1;
  bool fades_out = true;
  BITMILL_ATTRIBUTES(window, groups, fades_out);

  Value expand(Value x, Value weights, Value offsets, Value mask) const;
};

/// Throws unless `x` is float32 [N, spatial..., C] with a pixel or more.
void require_pixels(Value x);

}  // namespace bitmill

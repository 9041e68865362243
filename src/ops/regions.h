// Operators that cut regions of x [N, H, W, C] into bins, and give [regions, bins..., channels].
// A region is (left, top, right, bottom); `owners` says which sample each lies in.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Combines bilinear samples that are spread evenly over each bin.
struct RoiAlign {
  enum class Mode {
    mean,
    max,       ///< Never below zero.
    max_term,  ///< The largest weighted pixel of any sample.
  };

  static constexpr std::string_view name = "RoiAlign";
  static constexpr bool computes = true;
  Dims bins;
  Index samples = 0;       ///< Along each axis of a bin; 0 takes about one for each pixel.
  float scale = 1;         ///< From a region's units to pixels.
  bool half_pixel = true;  ///< If not, a region is also at least one pixel across.
  Mode mode = Mode::mean;
  BITMILL_ATTRIBUTES(bins, samples, scale, half_pixel, mode);

  TensorType infer(Value x, Value regions, Value owners) const;
  void evaluate(const Tensor& x, const Tensor& regions, const Tensor& owners,
                const Tensor& y) const;
};

/// The largest of each bin's whole pixels. If `bilinear`, regions run from 0 to 1 instead, and the
/// bins are single samples from corner to corner.
struct RoiPool {
  static constexpr std::string_view name = "RoiPool";
  static constexpr bool computes = true;
  Dims bins;
  float scale = 1;
  bool bilinear = false;
  BITMILL_ATTRIBUTES(bins, scale, bilinear);

  TensorType infer(Value x, Value regions, Value owners) const;
  void evaluate(const Tensor& x, const Tensor& regions, const Tensor& owners,
                const Tensor& y) const;
};

/// A mean in which each place of a region has channels of its own.
struct PositionSensitivePool {
  enum class Mode {
    pixels,    ///< Of a bin's whole pixels. The channels are [depth, bins, bins].
    deformed,  ///< The same with `parts` samples in a bin, which the optional `offsets` move.
    bilinear,  ///< Of one sample in each of a region's `parts`. The channels are [parts..., depth].
  };

  static constexpr std::string_view name = "PositionSensitivePool";
  static constexpr bool computes = true;
  Mode mode = Mode::pixels;
  Index depth = 1;
  Index bins = 1;
  Dims parts;
  float scale = 1;
  BITMILL_ATTRIBUTES(mode, depth, bins, parts, scale);

  /// `offsets` is [regions, 2 * classes, cells, cells]: x and y, as shares of the region's sides.
  TensorType infer(Value x, Value regions, Value owners, Value offsets) const;
  void evaluate(const Tensor& x, const Tensor& regions, const Tensor& owners, const Tensor& offsets,
                const Tensor& y) const;
};

}  // namespace bitmill

#pragma once

#include <functional>
#include <vector>

#include "bitmill/tensor.h"

namespace bitmill::cli {

/// A pixel from 0 to 255 becomes (pixel - mean) / scale. Each list has one number, or one for each
/// channel; empty means 0, and for the scale 255 (or 1 for an integer input).
struct PixelOptions {
  std::vector<float> mean;
  std::vector<float> scale;
  bool bgr = false;
  /// If set, it makes the input from the picture, in place of all else.
  std::function<Tensor(const Tensor&)> recipe;
};

/// Fits an RGB picture to a model's input: scaled to cover it, cropped about the centre, made grey
/// if the input has one channel, and with the channels where the input has them.
Tensor image_to_input(const Tensor& image, const TensorInfo& input, const PixelOptions& options);

}  // namespace bitmill::cli

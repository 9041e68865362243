// Operators with a sliding window. Activations are [batch, spatial..., channels].
#pragma once

#include "graph/graph.h"
#include "ops/reducer.h"
#include "ops/window.h"

namespace bitmill {

/// Weights are [filters, channels / groups, kernel...]. A bias is an ordinary Add after it.
struct Convolution {
  static constexpr std::string_view name = "Convolution";
  static constexpr bool computes = true;
  Window window;
  Index groups = 1;
  void attributes(auto&& visit) {
    visit("window", window);
    visit("groups", groups);
  }

  Geometry geometry(const Shape& x, const Shape& weights) const {
    return window.resolve(x, weights.from(2));
  }

  TensorType infer(Value x, Value weights) const;
  void evaluate(const Tensor& x, const Tensor& weights, const Tensor& y) const;
  Index macs(Value /*x*/, Value weights, const Shape& y) const {
    return y.product() * weights.shape().from(1).product();
  }
};

/// The gradient of a convolution. Weights are [channels, filters / groups, kernel...], and the pads
/// crop the result.
struct TransposedConvolution {
  static constexpr std::string_view name = "TransposedConvolution";
  Window window;
  Index groups = 1;
  Dims extra;   ///< Further outputs at the end of each axis.
  Dims output;  ///< If given, the spatial extents of the result; the pads follow from them.
  void attributes(auto&& visit) {
    visit("window", window);
    visit("groups", groups);
    visit("extra", extra);
    visit("output", output);
  }

  Value expand(Value x, Value weights) const;
};

/// The maximum, the sum or the mean of each window. Padding holds no elements.
struct Pool {
  static constexpr std::string_view name = "Pool";
  static constexpr bool computes = true;
  Reducer reducer = Reducer::max;
  Dims kernel;
  Window window;
  bool count_padding = false;  ///< Padding still counts in a mean's divisor.
  void attributes(auto&& visit) {
    visit("reducer", reducer);
    visit("kernel", kernel);
    visit("window", window);
    visit("count_padding", count_padding);
  }

  /// A mean's divisor is the product of these counts over the axes.
  Index counted_taps(const Geometry& geometry, Index axis, Index output_index) const;

  std::string_view label() const {
    if (reducer == Reducer::sum) return "SumPool";
    return reducer == Reducer::max ? "MaxPool" : "AvgPool";
  }
  TensorType infer(Value x) const;
  void evaluate(const Tensor& x, const Tensor& y) const;
};

}  // namespace bitmill

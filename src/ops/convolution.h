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
  BITMILL_ATTRIBUTES(window, groups);

  Geometry geometry(const Shape& x, const Shape& weights) const {
    return window.resolve(x, weights.from(2));
  }

  Shape result_shape(Value x, Value weights) const;

  TensorType infer(Value x, Value weights) const;
  void evaluate(const Tensor& x, const Tensor& weights, const Tensor& y) const;
  Index macs(Value /*x*/, Value weights, const Shape& y) const {
    return y.product() * weights.shape().from(1).product();
  }
};

/// The gradient of a convolution. Weights are [channels, filters / groups, kernel...], and the pads
/// crop the result. If its spatial `extents` are given, automatic pads follow from them.
struct TransposedConvolution {
  static constexpr std::string_view name = "TransposedConvolution";
  static constexpr int first_known_input = 2;
  Window window;
  Index groups = 1;
  Dims extra;  ///< Further outputs at the end of each axis.
  BITMILL_ATTRIBUTES(window, groups, extra);

  Value expand(Value x, Value weights, Value extents) const;
};

/// Either kind of convolution, with the groups as a first axis of the weights.
struct GroupedConvolution {
  static constexpr std::string_view name = "GroupedConvolution";
  static constexpr int first_known_input = 2;
  Window window;
  bool transposed = false;
  Dims extra;
  BITMILL_ATTRIBUTES(window, transposed, extra);

  /// A transposed one may have a third input.
  Value expand(std::span<const Value> inputs) const;
};

/// The maximum, the sum or the mean of each window. Padding holds no elements.
struct Pool {
  static constexpr std::string_view name = "Pool";
  static constexpr bool computes = true;
  Reducer reducer = Reducer::max;
  Dims kernel;
  Window window;
  bool count_padding = false;   ///< Padding still counts in a mean's divisor.
  bool count_overhang = false;  ///< Then so does the part of a last window beyond the padding.
  BITMILL_ATTRIBUTES(reducer, kernel, window, count_padding, count_overhang);

  /// A mean's divisor is the product of these counts over the axes.
  Index counted_taps(const Geometry& geometry, Index axis, Index output_index) const;

  int picked_inputs() const { return reducer == Reducer::max ? 1 : 0; }
  std::string_view label() const {
    if (reducer == Reducer::sum) return "SumPool";
    return reducer == Reducer::max ? "MaxPool" : "AvgPool";
  }
  TensorType infer(Value x) const;
  void evaluate(const Tensor& x, const Tensor& y) const;
};

}  // namespace bitmill

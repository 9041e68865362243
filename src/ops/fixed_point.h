// Integer arithmetic that rounds as LiteRT's reference kernels do.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace bitmill {

/// x * factor for an int32 `x`, with one factor or one for each index of the last axis. A factor is
/// held as m * 2^(e - 31) with a 31-bit m. The product is rounded twice: to a whole x * m / 2^31,
/// with ties up, and after the shift by e, with ties away from zero.
Value rescale(Value x, const std::vector<double>& factors);

/// The same in float64, with one rounding.
Value rescale_once(Value x, const std::vector<double>& factors);

/// `rescale` by `factor` over the number of elements of `x` that went into each of `sums`.
struct FixedPointMean {
  static constexpr std::string_view name = "FixedPointMean";
  double factor = 1;
  BITMILL_ATTRIBUTES(factor);

  Value expand(Value sums, Value x) const;
};

/// The hard swish of `x` steps of `from`, in steps of `to`, in 16-bit arithmetic.
Index fixed_point_hard_swish(Index x, float from, float to);

/// The softmax of x * factor along the last axis, for int32 `x`, in 256ths up to 255.
struct FixedPointSoftmax {
  static constexpr std::string_view name = "FixedPointSoftmax";
  double factor = 1;
  BITMILL_ATTRIBUTES(factor);

  TensorType infer(Value x) const;
  void evaluate(const Tensor& x, const Tensor& y) const;
};

}  // namespace bitmill

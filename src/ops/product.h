// Matrix products. Axes before the last two are batches, which broadcast.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// [..., M, K] by [..., K, N].
struct MatMul {
  static constexpr std::string_view name = "MatMul";
  static constexpr bool computes = true;

  TensorType infer(Value a, Value b) const;
  void evaluate(const Tensor& a, const Tensor& b, const Tensor& y) const;
  Index macs(Value a, Value /*b*/, const Shape& y) const { return y.product() * a.shape().back(); }
};

/// NumPy's matmul: either side may also be a vector.
struct Dot {
  static constexpr std::string_view name = "Dot";

  Value expand(Value a, Value b) const;
};

/// softmax(queries keys * scale + mask) values, for queries [..., Q, D], keys [..., D, K],
/// values [..., K, E] and an optional mask that broadcasts to [..., Q, K]. Before the mask, a score
/// becomes `fill` where the optional `kept`, which broadcasts likewise, is zero.
struct Attention {
  static constexpr std::string_view name = "Attention";
  static constexpr bool computes = true;
  float scale = 1;
  bool zero_nan_weights = false;  ///< So a query with every key masked gives zeros.
  float fill = 0;
  BITMILL_ATTRIBUTES(scale, zero_nan_weights, fill);

  TensorType infer(Value queries, Value keys, Value values, Value mask, Value kept) const;
  Value expand(Value queries, Value keys, Value values, Value mask, Value kept) const;
  Index macs(std::span<const Value> inputs, const Shape& y) const;
};

/// The batch axes of a stack of matrices.
inline Shape batch_of(const Shape& shape) { return shape.first(shape.size() - 2); }

/// `matrices` repeated over `batch`.
inline Layout over_batch(const Layout& matrices, const Shape& batch) {
  return matrices.broadcast_to(batch + matrices.shape.from(matrices.rank() - 2));
}

/// Throws unless the two can be multiplied.
Shape product_shape(const Shape& a, const Shape& b);

}  // namespace bitmill

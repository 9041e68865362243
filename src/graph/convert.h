#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Floats become integers by rounding toward zero and saturating; integers wrap.
struct Convert {
  static constexpr std::string_view name = "Convert";
  DType to = DType::f32;
  /// It rounds a float32 result to the float16 that the model asked for. Further arithmetic skips
  /// it.
  bool is_implied = false;
  BITMILL_ATTRIBUTES(to, is_implied);

  TensorType infer(Value x) const { return {to, x.shape()}; }
  void evaluate(const Tensor& x, const Tensor& y) const;
};

/// Both give `x` itself if it has that type already.
Value convert(Value x, DType dtype);
Tensor convert(const Tensor& x, DType dtype);

}  // namespace bitmill

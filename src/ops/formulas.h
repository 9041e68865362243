// Functions that several formats name, and that are short formulas in ours.
#pragma once

#include "ops/notation.h"

namespace bitmill {

inline Value relu(Value x) { return clamp(x, 0, math::kInfinity); }
inline Value ceiling(Value x) { return -function_of<fn::Floor>(-x); }
inline Value mish(Value x) { return x * hyperbolic_tangent(softplus(x)); }
inline Value softsign(Value x) { return x / (1 + absolute(x)); }

inline Value round_half_away(Value x) {
  const Value whole = make(OnAnyNumber{Elementwise::of<fn::Floor>()}, {absolute(x)});
  return function_of<fn::Sign>(x) * where(less((absolute(x) - whole) * 2, 1), whole, whole + 1);
}

inline Value is_infinite(Value x, bool negative, bool positive) {
  return function_of<fn::Or>(equal(x, negative ? -math::kInfinity : math::kNaN),
                             equal(x, positive ? math::kInfinity : math::kNaN));
}

/// For channels last, and in the form that folds into a convolution.
inline Value batch_norm(Value x, Value gain, Value bias, Value mean, Value variance,
                        float epsilon) {
  const Value scale = gain / square_root(variance + epsilon);
  return x * scale + (bias - mean * scale);
}

}  // namespace bitmill

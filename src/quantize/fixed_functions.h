// Integer forms of the functions that are not linear. `size` is the largest that `x` is expected
// to reach.
#pragma once

#include <functional>

#include "ops/normalization.h"
#include "quantize/fixed.h"

namespace bitmill {

using RealFunction = std::function<Value(Value)>;

/// By a table of 4,096 entries from `low` to `high`. Results saturate at `result_size`.
Fixed tabulated(FixedArithmetic& math, const Fixed& x, const RealFunction& function, double low,
                double high, double result_size);

/// For a function that is x times a gate from 0 to 1, which beyond `reach` no longer changes. Only
/// the gate goes through a table of bytes, so large and small values both keep their precision.
Fixed gated(FixedArithmetic& math, const Fixed& x, const RealFunction& function, double reach);

Fixed normalized(FixedArithmetic& math, const Fixed& x, const Normalize& op, double size);

Fixed softmax(FixedArithmetic& math, const Fixed& x, double size);

/// softmax(scores) times the values, which are codes. The scores are plain, and within 2^29.
Fixed attended(FixedArithmetic& math, const Fixed& scores, Value values, const Grid& grid);

}  // namespace bitmill

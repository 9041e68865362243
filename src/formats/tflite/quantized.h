// The steps that quantized operators are made of. On float tensors, most of them do nothing.
#pragma once

#include "formats/tflite/node.h"

namespace bitmill::tflite {

/// An input as it enters a sum: as int32 less its zero point, if it is quantized.
Value term(const Node& node, std::size_t index);

/// An input as float32.
Value dequantized(const Node& node, std::size_t index);

/// `y` within the real bounds. If the result is quantized, `y` counts its steps from zero, and gets
/// its zero point and its type here.
Value bounded(const Node& node, Value y, float low = -math::kInfinity,
              float high = math::kInfinity);

std::array<float, 2> activation_bounds(Index code);

/// `bounded`, by the bounds of the fused activation that option `field` names.
Value activated(const Node& node, int field, Value y);

/// `function` of the input. If that is quantized, it is a table of all its 256 values.
Value tabulated(const Node& node, const std::function<Value(Value)>& function);

/// Every value of input 0, in the order that `look_up` wants, as int32 less the zero point.
Value all_terms(const Node& node);
Value look_up(const Node& node, Value table);

}  // namespace bitmill::tflite

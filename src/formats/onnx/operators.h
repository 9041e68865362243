// What each ONNX operator is in bitmill's vocabulary.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/node.h"
#include "ops/convolution.h"

namespace bitmill::onnx {

using Translation = TranslationOf<NodeReader>;
using Translations = std::map<std::string_view, Translation>;

Translations math_operators();
Translations tensor_operators();
Translations indexing_operators();
Translations network_operators();
Translations control_operators();
Translations quantized_operators();
Translations microsoft_operators();
Translations qonnx_operators();
Translations image_operators();
Translations recurrent_operators();
Translations sequence_operators();
Translations signal_operators();
Translations transformer_operators();

/// The attributes that convolutions and pools share.
Window window_of(NodeReader& node);

/// The pool that the node's attributes describe.
Pool pool_of(NodeReader& node, Reducer reducer);

/// The node's input as uint8 over its own range, then the scale and the zero point.
Values dynamic_quantize(NodeReader& node);
/// The int32 sums. A zero point may be null.
Value integer_product(Value a, Value a_zero, Value b, Value b_zero);

/// `y` in the type that the attribute dtype names, or else in that of the node's input.
inline Value as_dtype_or_input(NodeReader& node, Value y) {
  return node.has("dtype") ? convert(y, to_dtype(node.integer("dtype")))
                           : as_type_of(y, node.input());
}

/// Null if the operator is not supported. Outside the default domain, the name starts with its own.
const Translation* find_translation(std::string_view op_type);

bool is_qonnx(std::string_view op_type);

std::vector<std::string> operator_names();

}  // namespace bitmill::onnx

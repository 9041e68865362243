// What each TFLite operator is in bitmill's vocabulary. TFLite has channels last, as we do.
#pragma once

#include "formats/tflite/node.h"

namespace bitmill::tflite {

struct Builtin {
  /// The code of every custom operator; those go by name.
  static constexpr int kCustom = 32;

  std::string_view name;
  int code;
  TranslationOf<const Node> translate;
  bool takes_quantized = false;
};
using Builtins = std::vector<Builtin>;

inline constexpr bool kQuantizedToo = true;

Builtins math_operators();
Builtins tensor_operators();
Builtins network_operators();
Builtins detection_operators();
Builtins control_operators();
Builtins larq_operators();

/// Null if the operator is not supported.
const Builtin* find_builtin(int code, std::string_view custom_name);
std::vector<std::string> operator_names();

}  // namespace bitmill::tflite

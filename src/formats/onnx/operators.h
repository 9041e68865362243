// What each ONNX operator is in bitmill's vocabulary.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/node.h"

namespace bitmill::onnx {

/// Gives a node's results. It may give only the first few: using any other is then an error.
class Translation {
 public:
  template <std::invocable<NodeReader&> F>
  Translation(F function)  // NOLINT(google-explicit-constructor): tables list bare functions.
      : function_([function](NodeReader& node) { return Values{function(node)}; }) {}

  Values operator()(NodeReader& node) const { return function_(node); }

 private:
  std::function<Values(NodeReader&)> function_;
};

using Translations = std::map<std::string_view, Translation>;

Translations math_operators();
Translations tensor_operators();
Translations network_operators();

/// Null if the operator is not supported.
const Translation* find_translation(std::string_view op_type);

std::vector<std::string> operator_names();

}  // namespace bitmill::onnx

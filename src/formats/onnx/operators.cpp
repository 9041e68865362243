#include "formats/onnx/operators.h"

namespace bitmill::onnx {
namespace {

const Translations& translations() {
  static const Translations kAll = [] {
    Translations all;
    for (const auto family :
         {math_operators, tensor_operators, indexing_operators, network_operators,
          control_operators, quantized_operators, microsoft_operators, image_operators,
          recurrent_operators, sequence_operators, signal_operators, transformer_operators}) {
      all.merge(family());
    }
    return all;
  }();
  return kAll;
}

}  // namespace

const Translation* find_translation(std::string_view op_type) {
  const auto found = translations().find(op_type);
  return found == translations().end() ? nullptr : &found->second;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& entry : translations()) names.emplace_back(entry.first);
  return names;
}

}  // namespace bitmill::onnx

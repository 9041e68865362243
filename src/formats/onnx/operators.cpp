#include "formats/onnx/operators.h"

namespace bitmill::onnx {
namespace {

const Translations& translations() {
  static const Translations kAll = [] {
    Translations all;
    for (const auto family :
         {math_operators, tensor_operators, indexing_operators, network_operators,
          control_operators, quantized_operators, microsoft_operators, qonnx_operators,
          image_operators, recurrent_operators, sequence_operators, signal_operators,
          transformer_operators}) {
      all.merge(family());
    }
    return all;
  }();
  return kAll;
}

/// QONNX's operators have had several domains, the default one among them.
std::string_view usual_name(std::string_view op_type) {
  for (const std::string_view domain : {"onnx.brevitas.", "finn.custom_op.general.", "finn.", ""}) {
    if (translations().contains(op_type) || !op_type.starts_with(domain)) continue;
    const auto found = translations().find("qonnx.custom_op.general." +
                                           std::string(op_type.substr(domain.size())));
    if (found != translations().end()) return found->first;
  }
  return op_type;
}

}  // namespace

const Translation* find_translation(std::string_view op_type) {
  const auto found = translations().find(usual_name(op_type));
  return found == translations().end() ? nullptr : &found->second;
}

bool is_qonnx(std::string_view op_type) { return usual_name(op_type).starts_with("qonnx."); }

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& entry : translations()) names.emplace_back(entry.first);
  return names;
}

}  // namespace bitmill::onnx

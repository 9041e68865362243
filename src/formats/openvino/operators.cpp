#include "formats/openvino/operators.h"

namespace bitmill::openvino {
namespace {

const Translations& translations() {
  static const Translations kAll = [] {
    Translations all;
    for (const auto family :
         {math_operators, tensor_operators, indexing_operators, network_operators, image_operators,
          detection_operators, proposal_operators, sequence_operators, control_operators}) {
      all.merge(family());
    }
    return all;
  }();
  return kAll;
}

}  // namespace

const Translation* find_translation(std::string_view type) {
  for (const auto& [name, translation] : translations()) {
    if (equal_ignoring_case(name, type)) return &translation;
  }
  return nullptr;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names{"Const", "Parameter", "Result"};  // The importer's own.
  for (const auto& entry : translations()) names.emplace_back(entry.first);
  std::ranges::sort(names);
  return names;
}

}  // namespace bitmill::openvino

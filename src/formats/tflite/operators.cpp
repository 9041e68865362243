#include "formats/tflite/operators.h"

namespace bitmill::tflite {
namespace {

const Builtins& builtins() {
  static const Builtins kAll = [] {
    Builtins all;
    for (const auto family : {math_operators, tensor_operators, network_operators,
                              detection_operators, control_operators, larq_operators}) {
      std::ranges::copy(family(), std::back_inserter(all));
    }
    return all;
  }();
  return kAll;
}

}  // namespace

const Builtin* find_builtin(int code, std::string_view custom_name) {
  const auto found = std::ranges::find_if(builtins(), [&](const Builtin& builtin) {
    return builtin.code == code && (code != Builtin::kCustom || builtin.name == custom_name);
  });
  return found == builtins().end() ? nullptr : &*found;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const Builtin& builtin : builtins()) names.emplace_back(builtin.name);
  std::ranges::sort(names);
  return names;
}

}  // namespace bitmill::tflite

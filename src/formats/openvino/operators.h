// What each OpenVINO operator is in bitmill's vocabulary.
#pragma once

#include <string>

#include "formats/openvino/layer.h"

namespace bitmill::openvino {

using Translation = TranslationOf<const Layer>;
using Translations = std::map<std::string_view, Translation>;

Translations math_operators();
Translations tensor_operators();
Translations network_operators();
Translations indexing_operators();
Translations image_operators();
Translations detection_operators();
Translations proposal_operators();
Translations sequence_operators();
Translations control_operators();

/// Null if the operator is not supported. Case does not matter.
const Translation* find_translation(std::string_view type);

std::vector<std::string> operator_names();

}  // namespace bitmill::openvino

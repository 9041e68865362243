#pragma once

#include "formats/formats.h"

namespace bitmill::blueoil {

/// A frozen TensorFlow graph: a binary GraphDef.
ImportedModel import_model(const std::filesystem::path& path);

std::vector<std::string> operator_names();

}  // namespace bitmill::blueoil

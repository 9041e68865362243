#pragma once

#include <filesystem>

#include "formats/formats.h"

namespace bitmill::tflite {

/// The model is its first subgraph.
ImportedModel import_model(const std::filesystem::path& path);

}  // namespace bitmill::tflite

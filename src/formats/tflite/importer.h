#pragma once

#include <filesystem>

#include "formats/formats.h"

namespace bitmill::tflite {

/// Reads the first subgraph.
ImportedModel import_model(const std::filesystem::path& path);

}  // namespace bitmill::tflite

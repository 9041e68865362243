#pragma once

#include <filesystem>

#include "formats/formats.h"

namespace bitmill::onnx {

/// One error lists everything in the model that is not supported.
ImportedModel import_model(const std::filesystem::path& path);

}  // namespace bitmill::onnx

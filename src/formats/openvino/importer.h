#pragma once

#include <filesystem>

#include "formats/formats.h"

namespace bitmill::openvino {

/// Reads IR version 10 or 11 from its .xml file, and the .bin file beside it.
ImportedModel import_model(const std::filesystem::path& path);

}  // namespace bitmill::openvino

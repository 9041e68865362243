#include "formats/formats.h"

#include <strings.h>

#include "formats/blueoil/importer.h"
#include "formats/bml/bml.h"
#include "formats/onnx/importer.h"
#include "formats/onnx/operators.h"
#include "formats/openvino/importer.h"
#include "formats/openvino/operators.h"
#include "formats/tflite/importer.h"
#include "formats/tflite/operators.h"

namespace bitmill {

const std::vector<Format>& formats() {
  static const std::vector<Format> kFormats = {
      {"onnx", ".onnx", onnx::import_model, onnx::operator_names},
      {"openvino", ".xml", openvino::import_model, openvino::operator_names},
      {"tflite", ".tflite", tflite::import_model, tflite::operator_names},
      {"blueoil", ".pb", blueoil::import_model, blueoil::operator_names},
      {"bml", ".bml", bml::import_model, nullptr},
  };
  return kFormats;
}

ImportedModel import_model(const std::filesystem::path& path) {
  std::string known;
  for (const Format& format : formats()) {
    if (strcasecmp(path.extension().c_str(), format.extension.c_str()) == 0) {
      return format.import(path);
    }
    known += (known.empty() ? "" : ", ") + format.extension;
  }
  unsupported("unknown model format: the file's name must end in {}", known);
}

}  // namespace bitmill

#include "formats/formats.h"

#include <strings.h>

#include "cost/pricing.h"
#include "formats/blueoil/importer.h"
#include "formats/bml/bml.h"
#include "formats/cvm/importer.h"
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
      {"cvm", "", cvm::import_model, cvm::operator_names},
      {"bml", ".bml", bml::import_model, nullptr},
  };
  return kFormats;
}

ImportedModel import_model(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool is_folder = is_directory(path, ignored);
  std::string known;
  for (const Format& format : formats()) {
    if (format.extension.empty()
            ? is_folder
            : !is_folder && strcasecmp(path.extension().c_str(), format.extension.c_str()) == 0) {
      ImportedModel model = format.import(path);
      if (!is_folder) model.files.insert(model.files.begin(), path);
      if (!model.is_all_prepaid && format.name != "bml") {
        model.prepaid = price_constants(*model.source.graph);
      }
      return model;
    }
    if (!format.extension.empty()) known += format.extension + ", ";
  }
  unsupported("unknown model format: the file's name must end in {}or it must be a CVM folder",
              known);
}

}  // namespace bitmill

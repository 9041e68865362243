#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "core/file.h"
#include "formats/onnx/proto.h"
#include "graph/constant.h"

namespace bitmill::onnx {

/// Throws, naming the type, if bitmill has none like it.
DType to_dtype(Index data_type);

/// Makes constants of a model's tensors, wherever their elements are stored.
class TensorReader {
 public:
  /// `bytes` is the content of `file`, into which the tensors point.
  TensorReader(std::filesystem::path path, std::shared_ptr<const File> file, std::string_view bytes)
      : path_(std::move(path)), file_(std::move(file)), bytes_(bytes) {}

  ConstantPtr read(const TensorProto& tensor);

  /// By their names in the model.
  const std::map<std::string_view, std::shared_ptr<const File>>& external_files() const {
    return external_files_;
  }

 private:
  ConstantPtr read_as(const TensorProto& tensor, const TensorType& type);
  ConstantPtr read_external(const TensorProto& tensor, const TensorType& type);
  std::shared_ptr<const File> open_beside_model(std::string_view location);

  std::filesystem::path path_;
  std::shared_ptr<const File> file_;
  std::string_view bytes_;
  std::map<std::string_view, std::shared_ptr<const File>> external_files_;
};

}  // namespace bitmill::onnx

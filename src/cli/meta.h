// Blueoil's meta.yaml: what is done to a picture before a model, and to the model's result.
#pragma once

#include <yaml-cpp/yaml.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "bitmill/tensor.h"

namespace bitmill::cli {

class Meta {
 public:
  explicit Meta(const std::string& path);

  /// MODEL.meta.yaml; or else meta.yaml, beside a .pb file.
  static std::optional<Meta> beside(const std::filesystem::path& model);

  const std::vector<std::string>& classes() const { return classes_; }
  bool processes_results() const { return !after_.empty(); }
  /// Whether `process_result` gives rows of left, top, width, height, class and score.
  bool finds_boxes() const;

  /// From uint8 [height, width, 3] to a batch of one.
  Tensor process_picture(const Tensor& picture) const;
  /// For a batch of one.
  Tensor process_result(const Tensor& result) const;

 private:
  struct Step {
    std::string name;
    YAML::Node parameters;
  };

  Tensor apply(const std::vector<Step>& steps, Tensor x) const;

  std::string path_;
  std::vector<std::string> classes_;
  std::vector<Step> before_;
  std::vector<Step> after_;
  bool has_channels_first_ = false;
};

}  // namespace bitmill::cli

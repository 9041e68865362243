// Models of Cortex's CVM: a folder with the files `symbol` and `params`.
#pragma once

#include "formats/formats.h"

namespace bitmill::cvm {

/// A graph that is checked, priced and proved free of overflow for any parameters within their
/// declared precisions.
class Program {
 public:
  explicit Program(std::string_view symbol);

  const std::string& version() const { return version_; }
  const std::string& postprocess() const { return postprocess_; }
  const Cost& cost() const { return cost_; }
  /// What CVM's own plan of slots takes.
  Index storage_bytes() const { return storage_bytes_; }

  ImportedModel with_params(std::string_view params) const;

 private:
  class Builder;
  /// An input of the graph. A scalar of an operator has its value and no name.
  struct Variable {
    std::string name;
    Index precision = 32;
    Tensor value;
  };

  std::string version_;
  std::string postprocess_;
  Cost cost_;
  Index storage_bytes_ = 0;
  Graph graph_;
  std::vector<Variable> variables_;
  std::vector<TensorInfo> outputs_;
  std::map<std::string, int> operator_counts_;
};

ImportedModel import_model(const std::filesystem::path& folder);

std::vector<std::string> operator_names();

}  // namespace bitmill::cvm

// Reading model files.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "formats/memory.h"
#include "graph/stage.h"

namespace bitmill {

/// A model as its file gives it. The graph's inputs and outputs are in the order of these lists.
struct ImportedModel {
  Source source;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  ModelMemory memory;
  std::map<std::string, int> operator_counts;
  /// Its exporter always writes a batch of one, so a larger batch is run one sample at a time.
  bool runs_by_sample = false;
};

struct Format {
  std::string name;
  std::string extension;
  ImportedModel (*import)(const std::filesystem::path&);
  std::vector<std::string> (*operators)();  ///< Null for our own format.
};

const std::vector<Format>& formats();

/// Picks the format by the file's extension.
ImportedModel import_model(const std::filesystem::path& path);

}  // namespace bitmill

// Reading model files.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "bitmill/cost.h"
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
  /// The costs that the graph no longer shows: of its parameters, and of nodes that have folded.
  std::vector<Cost::Node> prepaid;
  bool is_all_prepaid = false;  ///< Those are the whole cost, with the inputs'.
  bool is_exact = false;        ///< It must not compile unless no integer in it can overflow.
  std::vector<std::filesystem::path> files;  ///< Those that it was read from.
};

struct Format {
  std::string name;
  std::string extension;  ///< Empty for a folder.
  ImportedModel (*import)(const std::filesystem::path&);
  std::vector<std::string> (*operators)();  ///< Null for our own format.
};

const std::vector<Format>& formats();

/// Picks the format by the file's extension.
ImportedModel import_model(const std::filesystem::path& path);

}  // namespace bitmill

#pragma once

#include "graph/graph.h"

namespace bitmill {

/// The file's nodes that have work to do for one set of input shapes, each after those it reads.
struct Outline {
  struct Entry {
    OriginPtr origin;
    TensorType output;
    std::vector<int> inputs;  ///< Earlier entries.
  };

  Outline() = default;
  /// Of a typed graph that is not yet rewritten.
  explicit Outline(const Graph& graph);

  std::vector<Entry> entries;
};

}  // namespace bitmill

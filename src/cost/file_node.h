#pragma once

#include "cost/weights.h"
#include "graph/graph.h"

namespace bitmill {

/// A node of a model's file, as the typed operators that it has become.
struct FileNode {
  OriginPtr origin;
  std::vector<Node*> parts;
  Values outputs;

  /// By its row of the table if it has one, and otherwise by the work of its parts.
  Cost::Node price() const;
};

}  // namespace bitmill

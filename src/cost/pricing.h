// The cost of a graph, from its types alone.
#pragma once

#include "bitmill/cost.h"
#include "graph/stage.h"

namespace bitmill {

struct Price {
  Cost cost;
  Index largest_bytes = 0;  ///< Of any tensor on the way.
};

/// For a graph fresh from its importer: its parameters, and the nodes that have folded already.
std::vector<Cost::Node> price_constants(Graph& graph);

/// For the other nodes. Where a shape or a branch depends on values, it takes the dearest case.
/// It reads the elements of `inputs` only where they decide shapes.
Price price_nodes(const Source& source, std::span<const Tensor> inputs);

}  // namespace bitmill

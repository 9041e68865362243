#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Gives each reader of a dequantized tensor its own copy of the few operators that make it from
/// codes. Each group can then read the codes, which are a quarter of the size.
void repeat_dequantization(Graph& graph);

}  // namespace bitmill

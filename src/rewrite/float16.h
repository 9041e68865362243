#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Rounds what every float32 convolution, matrix product and attention multiplies to float16; their
/// sums stay float32. It comes after the rules, whose patterns it would break. Returns how many
/// operators it changed.
int round_operands_to_float16(Graph& graph);

}  // namespace bitmill

#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Products of one value with several constant matrices become slices of one wider product, such as
/// a transformer's queries, keys and values. Returns how many wider ones it made.
int merge_sibling_products(Graph& graph);

}  // namespace bitmill

#pragma once

#include <map>
#include <string_view>

#include "graph/graph.h"
#include "rewrite/rule.h"

namespace bitmill {

/// Every rule, in the order in which they are tried.
const Rules& all_rules();

/// Applies `rules` to a typed graph until none fires, and merges nodes that compute the same.
/// Returns how often each rule fired.
std::map<std::string_view, int> rewrite(Graph& graph, const Rules& rules = all_rules());

}  // namespace bitmill

#pragma once

#include <string>

namespace bitmill::cli {

/// Lays out a graph in the DOT language with Graphviz's `dot` program. Returns an <svg> element.
std::string lay_out(const std::string& graph);

}  // namespace bitmill::cli

#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace bitmill {

/// A graph with untyped inputs, waiting to be specialised.
struct Source {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  /// For each input, whether shapes depend on its value. Empty means that none do.
  std::vector<bool> decides_shapes;

  bool needs_value(std::size_t input) const {
    return input < decides_shapes.size() && decides_shapes[input];
  }
};

/// As much of a graph as can be typed before it runs.
struct Stage {
  std::unique_ptr<Graph> graph;
  /// What is left, if a shape depends on a value. Its inputs are the outputs of `graph`.
  std::shared_ptr<const Source> rest;
};

/// Specialises `source` to the types of `inputs`, and to the values that decide shapes.
/// No other element of `inputs` is read.
Stage specialise(const Source& source, std::span<const Tensor> inputs);

}  // namespace bitmill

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

/// What follows a stage that could not reach the graph's outputs.
struct Sequel {
  /// An operator that makes its own results, since their shapes are known only once it has run.
  struct Call {
    Op op;
    OriginPtr origin;
    std::vector<std::size_t> arguments;
  };

  // There is a list of tensors: the stage's inputs, its outputs, then the results of each call.
  // Arguments are places in that list.
  std::vector<Call> calls;
  SourcePtr rest;
  std::vector<std::size_t> arguments;  ///< Of `rest`.
};

/// As much of a graph as can be typed before it runs.
struct Stage {
  std::unique_ptr<Graph> graph;
  std::optional<Sequel> sequel;
};

/// Typed inputs of `graph` for those of `source`; or constants, where their values decide shapes.
Values arguments_for(const Source& source, std::span<const Tensor> inputs, Graph& graph);

/// Specialises `source` to the types of `inputs`, and to the values that decide shapes.
/// No other element of `inputs` is read.
Stage specialise(const Source& source, std::span<const Tensor> inputs);

/// A typed graph as a source. It takes only the types that it has now.
Source as_source(const Graph& graph);

/// Repeats `body` in `target` with `arguments` for its inputs, and returns the copies of `outputs`.
/// Those of `taps` that they depend on become the target's.
Values instantiate(const Graph& body, std::span<const Value> arguments, Graph& target,
                   const Values& outputs, const std::vector<Tap>& taps);

inline Values instantiate(const Graph& body, std::span<const Value> arguments, Graph& target) {
  return instantiate(body, arguments, target, body.outputs, body.taps);
}

}  // namespace bitmill

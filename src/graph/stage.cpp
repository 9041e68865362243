#include "graph/stage.h"

#include <algorithm>

namespace bitmill {
namespace {

/// Copies nodes from one graph to another.
struct Copier {
  Graph& target;
  ValueMap<Value> copies;

  Values copies_of(const Values& values) const {
    Values result;
    result.reserve(values.size());
    for (const Value value : values) result.push_back(value ? copies[value] : value);
    return result;
  }

  void copy(Node& node) {
    for (int i = 0; const Value result : target.copy(node, copies_of(node.inputs))) {
      copies[node.result(i++)] = result;
    }
  }
};

/// Moves the untyped nodes to a graph of their own, and makes `graph` output what they read.
std::shared_ptr<const Source> split_off_untyped(Graph& graph) {
  auto rest = std::make_shared<Source>();
  Copier copier{*rest->graph, ValueMap<Value>(graph)};
  Values handed_over;
  ValueMap<std::size_t> position(graph);

  const auto receive = [&](Value value, bool decides_shapes) {
    if (!value || !value.is_typed()) return;
    if (value.constant()) return copier.copy(value.node());
    if (!copier.copies[value]) {
      copier.copies[value] = rest->graph->input();
      position[value] = handed_over.size();
      handed_over.push_back(value);
      rest->decides_shapes.push_back(false);
    }
    if (decides_shapes) rest->decides_shapes[position[value]] = true;
  };

  for (Node* node : graph.schedule()) {
    if (!node->types.empty()) continue;
    for (int i = 0; const Value input : node->inputs) {
      receive(input, i++ >= node->op.kind()->first_known_input);
    }
    copier.copy(*node);
  }
  for (const Value output : graph.outputs) receive(output, false);
  rest->graph->outputs = copier.copies_of(graph.outputs);
  graph.outputs = handed_over;
  return rest;
}

}  // namespace

Stage specialise(const Source& source, std::span<const Tensor> inputs) {
  Stage stage{std::make_unique<Graph>(), nullptr};
  Graph& graph = *stage.graph;
  Copier copier{graph, ValueMap<Value>(*source.graph)};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Value input = graph.input(inputs[i].type());
    Value& copy = copier.copies[source.graph->inputs()[i]] = input;
    if (source.needs_value(i)) copy = graph.constant(inputs[i]);
    if (input.size() == 0) copy = graph.constant(Tensor(input.type()));
  }
  for (Node* node : source.graph->schedule()) {
    if (node->op.as<Input>() == nullptr) copier.copy(*node);
  }
  graph.outputs = copier.copies_of(source.graph->outputs);
  if (!std::ranges::all_of(graph.outputs, &Value::is_typed)) stage.rest = split_off_untyped(graph);
  return stage;
}

}  // namespace bitmill

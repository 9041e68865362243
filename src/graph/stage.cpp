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

  void copy(const Tap& tap) {
    if (copies[tap.value]) target.taps.push_back({tap.name, copies[tap.value]});
  }
  void copy(Node& node) {
    for (int i = 0; const Value result : target.copy(node, copies_of(node.inputs))) {
      copies[node.result(i++)] = result;
    }
  }
};

/// Moves the untyped nodes of a graph into a sequel, and makes the graph output what they read.
class Splitter {
 public:
  explicit Splitter(Graph& graph)
      : graph_(graph), copier_{*rest_->graph, ValueMap<Value>(graph)}, input_number_(graph) {}

  Sequel split() && {
    std::vector<Node*> calls;
    for (Node* node : graph_.schedule()) {
      if (!node->types.empty()) continue;
      if (node->op.makes_own_results() && std::ranges::all_of(node->inputs, &Value::is_typed)) {
        calls.push_back(node);
        continue;
      }
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        receive(node->inputs[i], node->op.needs_value(i, node->inputs.size()));
      }
      copier_.copy(*node);
    }
    for (const Value output : graph_.outputs) receive(output, false);
    rest_->graph->outputs = copier_.copies_of(graph_.outputs);
    for (const Tap& tap : graph_.taps) {
      if (!tap.value.is_typed()) copier_.copy(tap);
    }
    std::erase_if(graph_.taps, [](const Tap& tap) { return !tap.value.is_typed(); });
    return hand_over(calls);
  }

 private:
  /// Gives the rest a way to read `value`, if it does not compute it.
  void receive(Value value, bool decides_shapes) {
    if (!value) return;
    if (value.constant()) return copier_.copy(value.node());
    if (!copier_.copies[value]) {
      copier_.copies[value] = rest_->graph->input();
      received_.push_back(value);
      rest_->decides_shapes.push_back(false);
      input_number_[value] = received_.size();
    }
    if (decides_shapes && input_number_[value] > 0) {
      rest_->decides_shapes[input_number_[value] - 1] = true;
    }
  }

  Sequel hand_over(const std::vector<Node*>& calls) {
    ValueMap<std::optional<std::size_t>> place(graph_);
    std::size_t count = 0;
    for (const Value input : graph_.inputs()) place[input] = count++;
    graph_.outputs.clear();
    const auto output = [&](const Values& values) {
      for (const Value value : values) {
        if (value.is_typed() && !place[value]) place[graph_.outputs.emplace_back(value)] = count++;
      }
    };
    output(received_);
    for (const Node* call : calls) output(call->inputs);

    const auto places_of = [&](const Values& values) {
      std::vector<std::size_t> places;
      for (const Value value : values) places.push_back(*place[value]);
      return places;
    };
    Sequel sequel{{}, rest_, {}};
    for (Node* call : calls) {
      sequel.calls.push_back({call->op, call->origin, places_of(call->inputs)});
      for (int i = 0; i < call->op.result_count(); ++i) place[call->result(i)] = count++;
    }
    sequel.arguments = places_of(received_);
    return sequel;
  }

  Graph& graph_;
  std::shared_ptr<Source> rest_ = std::make_shared<Source>();
  Copier copier_;
  Values received_;                     ///< One for each input of the rest.
  ValueMap<std::size_t> input_number_;  ///< From 1.
};

}  // namespace

Values instantiate(const Graph& body, std::span<const Value> arguments, Graph& target,
                   const Values& outputs, const std::vector<Tap>& taps) {
  Copier copier{target, ValueMap<Value>(body)};
  for (std::size_t i = 0; i < arguments.size(); ++i) copier.copies[body.inputs()[i]] = arguments[i];
  for (Node* node : body.schedule(outputs)) {
    if (node->op.as<Input>() == nullptr) copier.copy(*node);
  }
  for (const Tap& tap : taps) copier.copy(tap);
  return copier.copies_of(outputs);
}

Source as_source(const Graph& graph) {
  Source source;
  Graph& copy = *source.graph;
  while (copy.inputs().size() < graph.inputs().size()) copy.input();
  copy.outputs = instantiate(graph, copy.inputs(), copy);
  return source;
}

Values arguments_for(const Source& source, std::span<const Tensor> inputs, Graph& graph) {
  Values arguments;
  for (const Tensor& input : inputs) {
    Value argument = graph.input(input.type());
    if (source.needs_value(arguments.size())) argument = graph.constant(own_copy(input));
    if (input.size() == 0) argument = graph.constant(Tensor(input.type()));
    arguments.push_back(argument);
  }
  return arguments;
}

Stage specialise(const Source& source, std::span<const Tensor> inputs) {
  Stage stage{std::make_unique<Graph>(), std::nullopt};
  Graph& graph = *stage.graph;
  graph.outputs = instantiate(*source.graph, arguments_for(source, inputs, graph), graph);
  if (!std::ranges::all_of(graph.outputs, &Value::is_typed)) stage.sequel = Splitter(graph).split();
  return stage;
}

}  // namespace bitmill

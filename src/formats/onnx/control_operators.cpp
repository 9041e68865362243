// ONNX's operators that repeat or choose.
#include "formats/onnx/operators.h"
#include "ops/control.h"
#include "ops/shuffles.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

Values if_operator(N node) {
  const Body yes = node.body("then_branch");
  const Body no = node.body("else_branch");
  require(yes.proto->inputs.empty() && no.proto->inputs.empty() && !yes.proto->outputs.empty() &&
              yes.proto->outputs.size() == no.proto->outputs.size(),
          "the branches must have no inputs, and the same number of outputs");
  return node.graph.add(If{yes.source, no.source},
                        joined(joined(yes.captured, no.captured), {node.input()}));
}

/// Stacks of no layers, for the outputs of `body` from `first` on.
std::vector<TensorType> empty_stacks(const Body& body, std::size_t first) {
  std::vector<TensorType> types;
  for (const ValueInfoProto& layer : std::span(body.proto->outputs).subspan(first)) {
    Shape shape{0};
    for (const Index extent : layer.shape.value_or(std::vector<Index>())) {
      shape.push_back(std::max<Index>(extent, 0));
    }
    types.push_back({layer.data_type == 0 ? DType::f32 : to_dtype(layer.data_type), shape});
  }
  return types;
}

Value always(Graph& graph) { return scalar(graph, true); }

Value reversed(Value x) { return make(Reverse{}, {x, integers(x, {0})}); }

Values loop(N node) {
  const Body body = node.body("body");
  const Values carried = node.inputs_from(2);
  require(body.proto->inputs.size() == 2 + carried.size() &&
              body.proto->outputs.size() > std::max<std::size_t>(carried.size(), 1),
          "the body does not fit {} carried values", carried.size());
  Value limit = node.optional_input(0);
  if (!limit) limit = scalar(node.graph, std::numeric_limits<Index>::max());
  Value condition = node.optional_input(1);
  if (!condition) {  // Then the body's own is ignored.
    condition = always(node.graph);
    body.source->graph->outputs[0] = always(*body.source->graph);
  }
  const Loop op{body.source, static_cast<int>(carried.size()),
                empty_stacks(body, 1 + carried.size())};
  return node.graph.add(op, joined(joined({limit, condition}, carried), body.captured));
}

/// A loop whose body first picks one layer from each of the scanned inputs.
Values scan(N node) {
  if (node.opset < 9) unsupported("the form of opset 8 is not supported");
  const Body body = node.body("body");
  Values inputs = node.inputs();
  const Index states = std::ssize(inputs) - node.integer("num_scan_inputs");
  require(states >= 0 && states < std::ssize(inputs) &&
              body.proto->inputs.size() == inputs.size() &&
              std::ssize(body.proto->outputs) >= std::max<Index>(states, 1),
          "the body does not fit the inputs");
  const auto setting = [&](std::string_view name, Index i) {
    const std::vector<Index> values = node.integers(name);
    return i - states < std::ssize(values) ? values[i - states] : 0;
  };
  for (Index i = states; i < std::ssize(inputs); ++i) {
    inputs[i] = move_axis(inputs[i], setting("scan_input_axes", i), 0);
    if (setting("scan_input_directions", i) != 0) inputs[i] = reversed(inputs[i]);
  }

  auto step = std::make_shared<Source>();
  Graph& graph = *step->graph;
  graph.origin = node.graph.origin;
  const Value iteration = graph.input();
  const Value condition = graph.input();
  Values arguments;
  for (Index i = 0; i < std::ssize(inputs) + std::ssize(body.captured); ++i) {
    const bool scanned = i >= states && i < std::ssize(inputs);
    arguments.push_back(scanned ? make(Gather{0}, {graph.input(), iteration}) : graph.input());
  }
  graph.outputs = joined({condition}, instantiate(*body.source->graph, arguments, graph));

  const Value length = make(ShapeOf{0, 1}, {inputs[states]});
  Values results =
      node.graph.add(Loop{step, static_cast<int>(states), empty_stacks(body, states)},
                     joined(joined({length, always(node.graph)}, inputs), body.captured));
  for (Index i = states; i < std::ssize(results); ++i) {
    if (setting("scan_output_directions", i) != 0) results[i] = reversed(results[i]);
    results[i] = move_axis(results[i], 0, setting("scan_output_axes", i));
  }
  return results;
}

}  // namespace

Translations control_operators() {
  return {
      {"If", if_operator},
      {"Loop", loop},
      {"Scan", scan},
  };
}

}  // namespace bitmill::onnx

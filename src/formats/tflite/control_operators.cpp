// TFLite's operators with subgraphs or state.
#include "formats/tflite/operators.h"
#include "ops/control.h"
#include "ops/recurrent.h"

namespace bitmill::tflite {
namespace {

using N = const Node&;

SourcePtr body_of(N node, int field, std::size_t inputs, std::size_t outputs) {
  SourcePtr body = node.scope.read_body(node.integer(field));
  require(body->graph->inputs().size() == inputs && body->graph->outputs.size() == outputs &&
              outputs > 0,
          "subgraph {} must have {} inputs and {} outputs", node.integer(field), inputs, outputs);
  return body;
}

Values if_operator(N node) {
  const Values arguments = node.inputs_from(1);
  const auto branch = [&](int field) {
    return body_of(node, field, arguments.size(), node.results.size());
  };
  return node.graph().add(If{branch(0), branch(1)},
                          joined(joined(arguments, arguments), {node.input()}));
}

Values while_operator(N node) {
  const Values first = node.inputs();
  const SourcePtr test = body_of(node, 0, first.size(), 1);
  auto step = std::make_shared<Source>();
  Graph& graph = *step->graph;
  while (graph.inputs().size() < 2 + first.size()) graph.input();
  const Values next = instantiate(*body_of(node, 1, first.size(), first.size())->graph,
                                  std::span(graph.inputs()).subspan(2), graph);
  graph.outputs = joined(instantiate(*test->graph, next, graph), next);
  const OriginPtr origin = node.graph().origin;
  const Value condition = instantiate(*test->graph, first, node.graph())[0];
  node.graph().origin = origin;
  return node.graph().add(
      Loop{step, static_cast<int>(first.size())},
      joined({scalar(node.graph(), std::numeric_limits<Index>::max()), condition}, first));
}

/// Its inputs have four of a kind in a row: for the input, forget, new and output gates.
Value lstm(N node) {
  enum Input {
    kWeights = 1,
    kRecurrence = 5,
    kPeepholes = 9,
    kBiases = 12,
    kProjection = 16,
    kH = 18,
    kC = 19,
    kNorms = 20
  };
  if (node.optional_input(kProjection) || node.optional_input(kNorms + 1) || node.flag(5) ||
      node.options.number<std::uint8_t>(0) != 4) {
    unsupported(
        "projections, norms, diagonal weights and activations other than tanh are not supported");
  }
  using enum Cell::Activation::Function;
  Cell cell{.kind = Cell::Kind::lstm,
            .activations = {{sigmoid}, {tanh}, {tanh}},
            .forgets_what_enters = !node.optional_input(kWeights)};
  if (node.real(1) > 0) cell.cell_clip = node.real(1);
  // Without an input gate, it is one less the forget gate, which is the sigmoid of the negation.
  const auto gates = [&](std::size_t first, const Dims& others) {
    Values parts{cell.forgets_what_enters ? -node.input(first + 1) : node.input(first)};
    for (const Index gate : others) parts.push_back(node.input(first + gate));
    return unsqueeze(concat(0, parts), 0);
  };
  const auto time_first = [&](Value x) { return node.flag(3) ? x : move_axis(x, 0, 1); };
  const Value biases = gates(kBiases, {3, 1, 2});
  const Values results =
      node.graph().add(Recurrent{{cell}},
                       {time_first(node.input()),
                        gates(kWeights, {3, 1, 2}),
                        gates(kRecurrence, {3, 1, 2}),
                        concat(1, {biases, zeros_like(biases)}),
                        {},
                        unsqueeze(node.input(kH), 0),
                        unsqueeze(node.input(kC), 0),
                        node.optional_input(kPeepholes + 1) ? gates(kPeepholes, {2, 1}) : Value()});
  node.scope.assign(node.input(kH), squeeze(results[1], 0));
  node.scope.assign(node.input(kC), squeeze(results[2], 0));
  return time_first(squeeze(results[0], 1));
}

Values call_once(N node) {
  node.scope.initialise_with(node.integer(0));
  return {};
}

Values assign_variable(N node) {
  node.scope.assign(node.input(), node.input(1));
  return {};
}

}  // namespace

Builtins control_operators() {
  return {
      {"ASSIGN_VARIABLE", 144, assign_variable, kQuantizedToo},
      {"CALL_ONCE", 129, call_once},
      {"IF", 118, if_operator, kQuantizedToo},
      {"READ_VARIABLE", 143, [](N n) { return n.scope.read_variable(n.input(), n.result()); },
       kQuantizedToo},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", 44, lstm},
      {"VAR_HANDLE", 142,
       [](N n) {
         return n.scope.new_handle(fmt::format("{}/{}", n.options.bytes(0), n.options.bytes(1)));
       }},
      {"WHILE", 119, while_operator, kQuantizedToo},
  };
}

}  // namespace bitmill::tflite

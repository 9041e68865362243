#include "graph/graph.h"

#include <algorithm>

#include "graph/convert.h"

namespace bitmill {
namespace {

bool can_be_typed(const Op& op, const Values& inputs) {
  if (op.makes_own_results()) return false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    if (!inputs[i].is_typed()) return false;
    if (op.needs_value(i, inputs.size()) && !inputs[i].constant()) return false;
  }
  return true;
}

bool is_half(Value value) { return value && is_16_bit_float(value.dtype()); }

bool is_narrowed(Value value) {
  const auto* conversion = made_by<Convert>(value);
  return conversion != nullptr && conversion->is_implied;
}

Values add_in_float32(Graph& graph, const Op& op, Values inputs) {
  const DType narrow = inputs[0].dtype();
  for (Value& input : inputs) {
    if (is_half(input)) {
      input = is_narrowed(input) ? input.node().inputs[0] : convert(input, DType::f32);
    }
  }
  Values results = graph.add(op, std::move(inputs));
  for (Value& result : results) {
    if (result.dtype() == DType::f32) result = make(Convert{narrow, true}, {result});
  }
  return results;
}

Values results_of(Node& node) {
  Values results;
  for (int i = 0; i < node.op.result_count(); ++i) results.push_back(node.result(i));
  return results;
}

}  // namespace

Graph& Value::graph() const { return *node_->graph; }
int Value::id() const { return node_->first_id + index_; }
bool Value::is_typed() const { return !node_->types.empty(); }
const TensorType& Value::type() const { return node_->types[index_]; }
const ConstantPtr& Value::constant() const { return node_->constant; }

std::string describe(const OriginPtr& origin) {
  return origin ? fmt::format("node '{}' ({})", origin->name, origin->op) : "";
}

Node& Graph::append(const Op& op, Values inputs, std::vector<TensorType> types) {
  int depth = 0;
  for (const Value input : inputs) {
    if (input) depth = std::max(depth, input.node().depth + 1);
  }
  nodes_.push_back(
      {this, op, std::move(inputs), std::move(types), {}, origin, value_count_, depth});
  value_count_ += op.result_count();
  return nodes_.back();
}

Value Graph::input(const std::optional<TensorType>& type) {
  Node& node = append(Input{}, {}, {});
  if (type) node.types = {*type};
  return inputs_.emplace_back(node.result());
}

Value Graph::constant(ConstantPtr constant) {
  static const Op kLiteral = Literal{};
  Node& node = append(kLiteral, {}, {constant->type()});
  node.constant = std::move(constant);
  return node.result();
}

Values Graph::add(const Op& op, Values inputs) {
  if (!can_be_typed(op, inputs)) return results_of(append(op, std::move(inputs), {}));
  if (op.is_view() ? is_narrowed(inputs[0]) : op.kind()->computes && is_half(inputs[0])) {
    return add_in_float32(*this, op, std::move(inputs));
  }
  if (op.as<Convert>() != nullptr && op.as<Convert>()->to == inputs[0].dtype() &&
      !is_half(inputs[0])) {
    return inputs;
  }
  if (!op.stays_whole()) return op.expand(inputs);

  std::vector<TensorType> types = op.infer(inputs);
  Index bytes = 0;
  for (const TensorType& type : types) bytes += type.bytes();

  Values results;
  if (bytes == 0) {  // Known whatever the inputs are, so no kernel ever has an empty result.
    for (const TensorType& type : types) results.push_back(constant(Tensor(type)));
  } else if (std::ranges::all_of(inputs, [](Value x) { return !x || x.constant(); })) {
    std::vector<ConstantPtr> operands;
    for (const Value input : inputs) operands.push_back(input ? input.constant() : nullptr);
    for (ConstantPtr& folded : Constant::fold(op, operands, types)) {
      results.push_back(constant(std::move(folded)));
    }
  } else {
    results = results_of(append(op, std::move(inputs), std::move(types)));
  }
  return results;
}

Values Graph::copy(const Node& node, Values inputs) {
  origin = node.origin;
  if (node.is_leaf()) return {node.constant ? constant(node.constant) : stand_in()};
  try {
    return add(node.op, std::move(inputs));
  } catch (const Error& error) {
    throw error.within(describe(node.origin));
  }
}

std::vector<Node*> Graph::schedule(const Values& wanted) const {
  std::vector<Node*> order;
  std::vector<bool> entered(value_count_);
  std::vector<std::pair<Node*, bool>> stack;  // A node, and whether its inputs are done.
  const auto push = [&](const Values& values) {
    // The deepest is visited last, so that it is still in cache and can take its reader as an
    // epilogue.
    const auto first = std::ssize(stack);
    for (const Value value : values) {
      if (value) stack.emplace_back(&value.node(), false);
    }
    std::reverse(stack.begin() + first, stack.end());
    const auto deepest = std::max_element(stack.begin() + first, stack.end(), [](auto a, auto b) {
      return a.first->depth < b.first->depth;
    });
    if (deepest != stack.end()) std::rotate(stack.begin() + first, deepest, deepest + 1);
  };

  push(wanted);
  while (!stack.empty()) {
    const auto [node, ready] = stack.back();
    stack.pop_back();
    if (ready) {
      order.push_back(node);
    } else if (!entered[node->first_id]) {
      entered[node->first_id] = true;
      stack.emplace_back(node, true);
      push(node->inputs);
    }
  }
  return order;
}

ValueMap<int> count_uses(const Graph& graph, const std::vector<Node*>& schedule) {
  ValueMap<int> uses(graph);
  for (const Value output : graph.outputs) ++uses[output];
  for (const Node* node : schedule) {
    for (const Value input : node->inputs) {
      if (input) ++uses[input];
    }
  }
  return uses;
}

Value make(const Op& op, Values inputs) {
  Graph& graph = inputs.front().graph();
  return graph.add(op, std::move(inputs)).front();
}

bool is_derived(Value value) {
  return value.node().op.is_view() || value.node().op.kind()->relabels || is_narrowed(value);
}

std::vector<std::string> output_taps(Graph& graph) {
  if (graph.taps.empty()) return {};
  const ValueMap<int> uses = count_uses(graph, graph.schedule());
  std::vector<std::string> names;
  for (const Tap& tap : graph.taps) {
    Value source = tap.value;
    while (uses[source] == 0 && is_derived(source)) source = source.node().inputs[0];
    if (uses[source] == 0) continue;
    graph.outputs.push_back(tap.value);
    names.push_back(tap.name);
  }
  return names;
}

Making making_of(Value value) {
  if (!value.constant() || !value.constant()->recipe()) {
    return {value.node().op, value.node().inputs};
  }
  Making making{value.constant()->recipe()->op, {}};
  for (const ConstantPtr& input : value.constant()->recipe()->inputs) {
    making.inputs.push_back(input ? value.graph().constant(input) : Value());
  }
  return making;
}

}  // namespace bitmill

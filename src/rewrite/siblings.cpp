#include "rewrite/siblings.h"
#include <map>
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/product.h"

namespace bitmill {
namespace {

/// x * weights + bias, where the bias may be null.
struct Sibling {
  Node* product;
  Value bias;
  Value result;
};

/// For each value, its only reader, or null.
ValueMap<Node*> only_readers(const Graph& graph, const std::vector<Node*>& schedule) {
  const ValueMap<int> uses = count_uses(graph, schedule);
  ValueMap<Node*> readers(graph);
  for (Node* node : schedule) {
    for (const Value input : node->inputs) {
      if (input && uses[input] == 1) readers[input] = node;
    }
  }
  return readers;
}

std::optional<Sibling> sibling_at(Node& product, const ValueMap<Node*>& readers) {
  if (product.op.as<MatMul>() == nullptr || !product.inputs[1].constant() ||
      product.inputs[1].rank() != 2) {
    return std::nullopt;
  }
  Sibling sibling{&product, {}, product.result()};
  Node* next = readers[sibling.result];
  if (next != nullptr && next->op == Elementwise::of<fn::Add>() &&
      next->types[0] == product.types[0]) {
    const Value bias = next->inputs[next->inputs[0] == sibling.result ? 1 : 0];
    if (bias.constant() && bias.rank() > 0 && bias.size() == bias.shape().back()) {
      sibling = {&product, bias, next->result()};
    }
  }
  return sibling;
}

/// By their common operand, and by whether they have a bias.
std::map<std::pair<int, bool>, std::vector<Sibling>> families_of(const Graph& graph) {
  const std::vector<Node*> schedule = graph.schedule();
  const ValueMap<Node*> readers = only_readers(graph, schedule);
  ValueMap<char> has_epilogue(graph);  // On a slice, that would no longer fuse.
  for (const Node* node : schedule) {
    if (!is_pointwise(node->op)) continue;
    for (const Value input : node->inputs) has_epilogue[input] = 1;
  }
  std::map<std::pair<int, bool>, std::vector<Sibling>> families;
  for (Node* node : schedule) {
    const std::optional<Sibling> sibling = sibling_at(*node, readers);
    if (sibling && has_epilogue[sibling->result] == 0) {
      families[{node->inputs[0].id(), static_cast<bool>(sibling->bias)}].push_back(*sibling);
    }
  }
  return families;
}

Value joint_product(const std::vector<Sibling>& siblings) {
  const Node& first = *siblings[0].product;
  first.graph->origin = first.origin;
  Values weights;
  Values biases;
  for (const Sibling& sibling : siblings) {
    weights.push_back(sibling.product->inputs[1]);
    if (sibling.bias) {
      biases.push_back(
          broadcast(reshape(sibling.bias, {sibling.bias.size()}), {weights.back().shape()[1]}));
    }
  }
  const Value product = make(MatMul{}, {first.inputs[0], make(Concat{1}, weights)});
  return biases.empty() ? product : product + make(Concat{0}, biases);
}

}  // namespace

int merge_sibling_products(Graph& graph) {
  ValueMap<Value> replacements(graph);
  int merged = 0;
  for (const auto& [key, siblings] : families_of(graph)) {
    if (siblings.size() < 2) continue;
    const Value all = joint_product(siblings);
    for (Index start = 0; const Sibling& sibling : siblings) {
      const Index width = sibling.product->inputs[1].shape()[1];
      replacements[sibling.result] =
          slice(all, all.rank() - 1, std::exchange(start, start + width), width);
    }
    ++merged;
  }
  if (merged == 0) return 0;
  replacements.grow(graph);
  const auto update = [&](Value& value) {
    if (value && replacements[value]) value = replacements[value];
  };
  for (Node& node : graph.nodes()) std::ranges::for_each(node.inputs, update);
  std::ranges::for_each(graph.outputs, update);
  for (Tap& tap : graph.taps) update(tap.value);
  return merged;
}

}  // namespace bitmill

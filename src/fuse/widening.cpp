#include "fuse/widening.h"
#include <algorithm>
#include "fuse/group.h"
#include "ops/codes.h"

namespace bitmill {
namespace {

/// Two conversions, the zero point and the scale.
constexpr int kMostSteps = 4;

bool is_dequantized(Value value) {
  for (int step = 0; step < kMostSteps; ++step) {
    const Node& node = value.node();
    if (node.is_leaf() || is_code(value.dtype()) || role_of(node) != Role::simple ||
        !std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [](Value x) { return x.constant(); })) {
      return false;
    }
    value = node.inputs[0];
    if (is_code(value.dtype())) return true;
  }
  return false;
}

Value repeated(Value value) {
  if (is_code(value.dtype())) return value;
  Values inputs = value.node().inputs;
  inputs[0] = repeated(inputs[0]);
  return value.graph().copy(value.node(), inputs)[0];
}

}  // namespace

void repeat_dequantization(Graph& graph) {
  for (Node* node : graph.schedule()) {
    if (node->is_leaf() || role_of(*node) == Role::unfusable || is_dequantized(node->result())) {
      continue;
    }
    for (Value& input : node->inputs) {
      if (input && is_dequantized(input)) input = repeated(input);
    }
  }
}

}  // namespace bitmill

#include "rewrite/float16.h"
#include "ops/convolution.h"
#include "ops/product.h"
#include "ops/quantization.h"

namespace bitmill {

int round_operands_to_float16(Graph& graph) {
  int changed = 0;
  ValueMap<Value> rounded(graph);
  for (Node* node : graph.schedule()) {
    const bool is_product =
        node->op.as<Convolution>() != nullptr || node->op.as<MatMul>() != nullptr;
    if ((!is_product && node->op.as<Attention>() == nullptr) ||
        node->types[0].dtype != DType::f32) {
      continue;
    }
    graph.origin = node->origin;
    for (Value& operand : std::span(node->inputs).first(is_product ? 2 : 3)) {
      Value& known = rounded[operand];
      if (!known) {
        known = within(describe(node->origin), [&] { return make(RoundToHalf{}, {operand}); });
      }
      operand = known;
    }
    ++changed;
  }
  return changed;
}

}  // namespace bitmill

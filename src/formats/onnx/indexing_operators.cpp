// ONNX's operators that read, write or find elements by position.
#include "formats/onnx/operators.h"
#include "ops/normalization.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

Merge merge_of(N node) {
  return node.choice<Merge>("reduction", {{"none", std::nullopt},
                                          {"add", Reducer::sum},
                                          {"mul", Reducer::product},
                                          {"max", Reducer::max},
                                          {"min", Reducer::min}});
}

Value scatter_elements(N node) {
  return make(ScatterElements{node.integer("axis", 0), merge_of(node)}, node.inputs());
}

Value compress(N node) {
  const Value x = node.has("axis") ? node.input() : flattened(node.input());
  return gather(x, node.integer("axis", 0), squeeze(non_zero(node.input(1)), 0));
}

Value eye_like(N node) {
  const Value x = node.input();
  return as_dtype_or_input(node, equal(positions(x, 0) + node.integer("k", 0), positions(x, 1)));
}

Value hardmax(N node) {
  const Value x = node.input();
  const bool flattens = node.opset < 13;
  const Value rows = flattens ? make(Flatten{node.integer("axis", 1)}, {x}) : x;
  const Index axis = flattens ? 1 : node.integer("axis", -1);
  const Value ones = equal(positions(rows, axis), make(ArgExtreme{axis}, {rows}));
  return reshaped_to(as_type_of(ones, x), shape_of(x));
}

Value one_hot_operator(N node) {
  const Value depth = as_scalar_tensor(as_index(node.input(1)));
  Value indices = as_index(node.input());
  if (node.opset >= 11) indices = where(less(indices, 0), indices + depth, indices);
  return one_hot(indices, depth, between(node.input(2), 0, 1), between(node.input(2), 0, 0, 1),
                 node.integer("axis", -1));
}

Values top_k_operator(N node) {
  node.ignore("sorted");  // Sorted is one of the orders that it allows.
  const Value count = node.opset < 10 ? integers(node.input(), {node.integer("k")}) : node.input(1);
  return top_k(node.input(), count, node.integer("axis", -1), node.flag("largest", true));
}

Values unique(N node) {
  return distinct(node.input(),
                  node.has("axis") ? std::optional(node.integer("axis")) : std::nullopt,
                  node.flag("sorted", true));
}

/// Minus the weighted log-probability of each target.
Value likelihood_loss(N node, Value log_probabilities) {
  const Value targets = convert(node.input(1), DType::i64);
  const Value ignored = node.has("ignore_index") ? equal(targets, node.integer("ignore_index"))
                                                 : less(targets, targets);
  const Value classes = where(ignored, 0, targets);
  const Value picked =
      squeeze(make(GatherElements{1}, {log_probabilities, unsqueeze(classes, 1)}), 1);
  const Value weights = where(
      ignored, 0, node.optional_input(2) ? gather(node.input(2), 0, classes) : literal(picked, 1));
  const Value losses = where(ignored, 0, -picked * weights);
  const Merge merge = node.choice<Merge>(
      "reduction", {{"mean", Reducer::mean}, {"sum", Reducer::sum}, {"none", std::nullopt}});
  const auto total = [](Value x) { return make(ReduceOver{Reducer::sum, false}, {x, {}}); };
  if (!merge) return losses;
  return merge == Reducer::sum ? total(losses) : total(losses) / total(weights);
}

Values cross_entropy_loss(N node) {
  const Value log_probabilities = make(SoftmaxAlong{.axis = 1, .log = true}, {node.input()});
  return {likelihood_loss(node, log_probabilities), log_probabilities};
}

}  // namespace

Translations indexing_operators() {
  return {
      {"Compress", compress},
      {"EyeLike", eye_like},
      {"Gather", [](N n) { return make(Gather{n.integer("axis", 0)}, n.inputs()); }},
      {"GatherElements",
       [](N n) { return make(GatherElements{n.integer("axis", 0)}, n.inputs()); }},
      {"GatherND", [](N n) { return make(GatherND{n.integer("batch_dims", 0)}, n.inputs()); }},
      {"Hardmax", hardmax},
      {"NegativeLogLikelihoodLoss", [](N n) { return likelihood_loss(n, n.input()); }},
      {"NonZero", [](N n) { return non_zero(n.input()); }},
      {"OneHot", one_hot_operator},
      {"ReverseSequence",
       [](N n) {
         return reverse_sequences(n.input(), n.input(1), n.integer("batch_axis", 1),
                                  n.integer("time_axis", 0));
       }},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", [](N n) { return make(ScatterND{merge_of(n)}, n.inputs()); }},
      {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
      {"TopK", top_k_operator},
      {"Trilu",
       [](N n) {
         return make(Triangle{n.flag("upper", true)}, {n.input(), n.optional_input(1)});
       }},
      {"Unique", unique},
  };
}

}  // namespace bitmill::onnx

// ONNX's operators that read, write or find elements by position.
#include "formats/onnx/operators.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/notation.h"
#include "ops/reduction.h"
#include "ops/sampling.h"
#include "ops/selection.h"
#include "ops/shaping.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

Value gather(Value x, Index axis, Value indices) { return make(Gather{axis}, {x, indices}); }
Value unsqueeze(Value x, Index axis) { return make(Unsqueeze{}, {x, integers(x, {axis})}); }
Value squeeze(Value x, Index axis) { return make(Squeeze{}, {x, integers(x, {axis})}); }
Value flattened(Value x) { return make(ReshapeTo{}, {x, integers(x, {-1})}); }
Value non_zero(Value x) { return make(NonZero{}, {convert(x, DType::boolean)}); }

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
  const Value ones = equal(positions(x, 0) + node.integer("k", 0), positions(x, 1));
  return node.has("dtype") ? convert(ones, to_dtype(node.integer("dtype")))
                           : make(ConvertLike{}, {ones, x});
}

Value hardmax(N node) {
  const Value x = node.input();
  const bool flattens = node.opset < 13;
  const Value rows = flattens ? make(Flatten{node.integer("axis", 1)}, {x}) : x;
  const Index axis = flattens ? 1 : node.integer("axis", -1);
  const Value ones = equal(positions(rows, axis), make(ArgExtreme{axis}, {rows}));
  return make(ReshapeTo{false}, {make(ConvertLike{}, {ones, x}), make(ShapeOf{}, {x})});
}

Value one_hot(N node) {
  const Value depth = make(Squeeze{}, {convert(node.input(1), DType::i64), {}});
  Value indices = unsqueeze(convert(node.input(), DType::i64), -1);
  if (node.opset >= 11) indices = where(less(indices, 0), indices + depth, indices);
  const Value hot = equal(indices, make(Range{}, {literal(depth, 0), depth, literal(depth, 1)}));
  const auto value = [&](Index which) { return gather(node.input(2), 0, integers(hot, {which})); };
  return move_axis(where(hot, value(1), value(0)), -1, node.integer("axis", -1));
}

Value reverse_sequence(N node) {
  const Index time_axis = node.integer("time_axis", 0);
  node.only("batch_axis", 1 - time_axis);
  const Value x = node.input();
  const Value time = positions(x, time_axis);
  const Value length = gather(node.input(1), 0, positions(x, 1 - time_axis));
  const Value source = where(less(time, length), length - 1 - time, time);
  return make(GatherElements{time_axis},
              {x, make(BroadcastWith{}, {source, make(ShapeOf{}, {x})})});
}

Values top_k(N node) {
  node.ignore("sorted");  // Sorted is one of the orders that it allows.
  const Index axis = node.integer("axis", -1);
  const Value count = node.opset < 10 ? integers(node.input(), {node.integer("k")}) : node.input(1);
  const Values top =
      node.graph.add(TopK{node.flag("largest", true)}, {move_axis(node.input(), axis, -1), count});
  return {move_axis(top[0], -1, axis), move_axis(top[1], -1, axis)};
}

Values unique(N node) {
  const Index axis = node.integer("axis", 0);
  const Value x = node.has("axis") ? node.input() : flattened(node.input());
  Values results = node.graph.add(DistinctRows{node.flag("sorted", true)},
                                  {make(Flatten{1}, {move_axis(x, axis, 0)})});
  results.insert(results.begin(), gather(x, axis, results[0]));
  return results;
}

Value non_max_suppression(N node) {
  const auto given_or = [&]<class T>(std::size_t index, T fallback) {
    return node.optional_input(index) ? node.input(index)
                                      : node.graph.constant(Tensor::of<T>({}, {fallback}));
  };
  return make(NonMaxSuppression{node.flag("center_point_box")},
              {node.input(0), node.input(1), given_or(2, Index{0}), given_or(3, 0.F),
               given_or(4, -math::kInfinity)});
}

Value grid_sample(N node) {
  using enum GridSample::Filter;
  using enum GridSample::Outside;
  const GridSample op{
      node.choice<GridSample::Filter>("mode", {{"linear", linear},
                                               {"bilinear", linear},
                                               {"nearest", nearest},
                                               {"cubic", cubic},
                                               {"bicubic", cubic}}),
      node.choice<GridSample::Outside>(
          "padding_mode", {{"zeros", zeros}, {"border", border}, {"reflection", reflection}}),
      node.flag("align_corners")};
  return channels_first(make(op, {channels_last(node.input()), node.input(1)}));
}

Value roi_align(N node) {
  node.choice<bool>("mode", {{"avg", true}});
  const RoiAlign op{
      {node.integer("output_height", 1), node.integer("output_width", 1)},
      node.integer("sampling_ratio", 0),
      node.real("spatial_scale", 1),
      node.choice<bool>("coordinate_transformation_mode",
                        {{"half_pixel", node.opset >= 16}, {"output_half_pixel", false}})};
  return channels_first(make(op, {channels_last(node.input()), node.input(1), node.input(2)}));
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
      {"GridSample", grid_sample},
      {"Hardmax", hardmax},
      {"NegativeLogLikelihoodLoss", [](N n) { return likelihood_loss(n, n.input()); }},
      {"NonMaxSuppression", non_max_suppression},
      {"NonZero", [](N n) { return non_zero(n.input()); }},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequence},
      {"RoiAlign", roi_align},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", [](N n) { return make(ScatterND{merge_of(n)}, n.inputs()); }},
      {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
      {"TopK", top_k},
      {"Trilu",
       [](N n) {
         return make(Triangle{n.flag("upper", true)}, {n.input(), n.optional_input(1)});
       }},
      {"Unique", unique},
  };
}

}  // namespace bitmill::onnx

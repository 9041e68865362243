// TFLite's operators that turn a detector's scores into boxes.
#include "formats/tflite/custom_options.h"
#include "formats/tflite/operators.h"
#include "formats/tflite/quantized.h"
#include "ops/suppression.h"

namespace bitmill::tflite {
namespace {

using N = const Node&;

/// A box is (top, left, bottom, right), and an anchor is its centre and then its size.
Values post_process(N node) {
  const CustomOptions options(node);
  const auto pair = [&](const char* first, const char* second) {
    return node.graph().constant(
        Tensor::of<float>({2}, {options[first].AsFloat(), options[second].AsFloat()}));
  };

  const Value deltas = squeeze(dequantized(node, 0), 0);
  const Value anchors = dequantized(node, 2);
  const Value centre =
      between(deltas, 1, 0, 2) / pair("y_scale", "x_scale") * between(anchors, 1, 2) +
      between(anchors, 1, 0, 2);
  const Value reach = exponential(between(deltas, 1, 2, 4) / pair("h_scale", "w_scale")) *
                      between(anchors, 1, 2) / 2;
  const Value scores =
      between(squeeze(dequantized(node, 1), 0), 1,
              -Index{options["num_classes"].AsInt32()});  // Without the background.

  const bool by_class = options["use_regular_nms"].AsBool();
  const Index most = options["max_detections"].AsInt32();
  const Index per_box = options["max_classes_per_detection"].AsInt32();
  require(most >= 0 && per_box > 0, "it cannot find {} boxes of {} classes", most, per_box);
  const BestDetections op{.rows = by_class ? most : most * per_box,
                          .least_score = options["nms_score_threshold"].AsFloat(),
                          .or_equal = true,
                          .most_overlap = options["nms_iou_threshold"].AsFloat(),
                          .most_per_class = options["detections_per_class"].IsNull()
                                                ? 100
                                                : options["detections_per_class"].AsInt32(),
                          .classes_per_box = by_class ? 0 : per_box};
  const Values best =
      node.graph().add(op, {unsqueeze(concat(1, {centre - reach, centre + reach}), 1), scores});
  const auto padded = [&](Value x) {
    return unsqueeze(
        make(PadBy{}, {x, {}, integers(x, {0, most * per_box - op.rows}), integers(x, {0})}), 0);
  };
  return {padded(best[0]), padded(as_float(best[1])), padded(best[2]), as_float(best[3])};
}

/// Gives the kept boxes' indices, for soft suppression their scores, and their number.
template <bool Soft>
Values non_max_suppression(N node) {
  const Value most = as_index(node.input(2));
  const Values kept = node.graph().add(
      NonMaxSuppression{.or_equal = true},
      {unsqueeze(node.input(), 0), reshaped(node.input(1), {1, 1, -1}), most, node.input(3),
       node.input(4), Soft ? node.input(5) : scalar(node.graph(), 0.F)});
  const Value count = extents(kept[0], {0});
  const auto padded = [&](Value x) {
    return make(PadBy{}, {x, {}, concat(0, {integers(x, {0}), most - count}), {}});
  };
  Values results{padded(convert(flattened(between(kept[0], 1, 2)), DType::i32)),
                 convert(as_scalar_tensor(count), DType::i32)};
  if (Soft) results.insert(results.begin() + 1, padded(kept[1]));
  return results;
}

}  // namespace

Builtins detection_operators() {
  return {
      {"NON_MAX_SUPPRESSION_V4", 120, non_max_suppression<false>},
      {"NON_MAX_SUPPRESSION_V5", 121, non_max_suppression<true>},
      {"TFLite_Detection_PostProcess", Builtin::kCustom, post_process, kQuantizedToo},
  };
}

}  // namespace bitmill::tflite

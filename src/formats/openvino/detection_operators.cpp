// OpenVINO's operators for single-shot detectors, and its kinds of suppression.
#include <cmath>
#include "formats/openvino/operators.h"
#include "ops/detection.h"
#include "ops/shuffles.h"
#include "ops/suppression.h"

namespace bitmill::openvino {
namespace {

using L = const Layer&;
using Prior = PriorBoxes::Prior;

/// Without 1 and repeats.
std::vector<float> aspect_ratios(L layer) {
  std::vector<float> ratios;
  for (const float ratio : layer.reals("aspect_ratio")) {
    const auto is_same = [&](float other) { return std::abs(ratio - other) < 1e-6F; };
    if (is_same(1) || std::ranges::any_of(ratios, is_same)) continue;
    ratios.push_back(ratio);
    if (layer.flag("flip")) ratios.push_back(1 / ratio);
  }
  return ratios;
}

Prior shaped(float size, float ratio) { return {size * std::sqrt(ratio), size / std::sqrt(ratio)}; }

/// For each fixed size and ratio, a square grid of boxes.
std::vector<Prior> dense_priors(L layer) {
  constexpr float kMostDensity = 64;
  std::vector<float> ratios = layer.reals("fixed_ratio");
  if (ratios.empty()) {
    ratios = aspect_ratios(layer);
    ratios.insert(ratios.begin(), 1);
  }
  const std::vector<float> densities = layer.reals("density");
  std::vector<Prior> priors;
  for (std::size_t i = 0; const float size : layer.reals("fixed_size")) {
    require(i < densities.size() && densities[i] >= 1 && densities[i] <= kMostDensity,
            "each fixed size needs a density from 1 to {}", kMostDensity);
    const auto density = static_cast<Index>(densities[i++]);
    const auto shift = [&](Index k) {
      return (static_cast<float>(k) + 0.5F) * std::floor(size / static_cast<float>(density)) -
             std::floor(size / 2);
    };
    for (const float ratio : ratios) {
      const Prior box = shaped(size, ratio);
      for_each_index({density, density}, [&](const Dims& k) {
        priors.push_back({box.width, box.height, shift(k[1]), shift(k[0]), true});
      });
    }
  }
  return priors;
}

Value prior_box(L layer) {
  const float step = layer.real("step", 0);
  PriorBoxes op{dense_priors(layer),
                layer.reals("variance"),
                step,
                step,
                step == 0 ? 0.5F : layer.real("offset"),
                layer.flag("clip"),
                !layer.flag("scale_all_sizes", true)};
  const std::vector<float> least = layer.reals("min_size");
  const std::vector<float> largest = op.relative ? std::vector<float>() : layer.reals("max_size");
  const bool square_first = layer.flag("min_max_aspect_ratios_order", true);
  for (std::size_t i = 0; i < least.size(); ++i) {
    std::vector<Prior> others;
    if (!op.relative || i + 1 == least.size()) {
      for (const float ratio : aspect_ratios(layer)) {
        others.push_back(shaped(least[op.relative ? 0 : i], ratio));
      }
    }
    if (i < largest.size()) {
      others.insert(square_first ? others.begin() : others.end(),
                    shaped(std::sqrt(least[i] * largest[i]), 1));
    }
    op.priors.push_back(shaped(least[i], 1));
    op.priors.insert(op.priors.end(), others.begin(), others.end());
  }
  return make(op, layer.inputs());
}

Value clustered_prior_box(L layer) {
  const auto step = [&](const char* name) {
    return layer.real(name, 0) != 0 ? layer.real(name) : layer.real("step", 0);
  };
  PriorBoxes op{{},
                layer.reals("variance"),
                step("step_w"),
                step("step_h"),
                layer.real("offset"),
                layer.flag("clip", true)};
  const std::vector<float> heights = layer.reals("height");
  require(layer.reals("width").size() == heights.size(), "there must be as many widths as heights");
  for (const float width : layer.reals("width")) {
    op.priors.push_back({width, heights[op.priors.size()]});
  }
  return make(op, layer.inputs());
}

Value detection_output(L layer) {
  const Dims keep = layer.dims("keep_top_k");
  require(!keep.empty(), "attribute keep_top_k is missing");
  DetectionOutput op{
      layer.choice<bool>("code_type", {{"caffe.PriorBoxParameter.CORNER", false},
                                       {"caffe.PriorBoxParameter.CENTER_SIZE", true}}),
      !layer.flag("variance_encoded_in_target"),
      layer.flag("clip_before_nms"),
      layer.flag("clip_after_nms"),
      layer.integer("background_label_id", 0),
      layer.integer("top_k", -1),
      keep[0],
      layer.real("confidence_threshold", 0),
      layer.real("nms_threshold"),
      layer.flag("share_location", true),
      layer.flag("decrease_label_id"),
      layer.real("objectness_score", 0)};
  if (!layer.flag("normalized")) {
    op.picture = {layer.real("input_width", 1), layer.real("input_height", 1)};
  }
  const auto optional = [&](std::size_t i) {
    return layer.optional_input(i) ? as_float(layer.input(i)) : Value();
  };
  return as_type_of(make(op, {as_float(layer.input(0)), as_float(layer.input(1)),
                              as_float(layer.input(2)), optional(3), optional(4)}),
                    layer.input());
}

Value region_yolo(L layer) {
  YoloRegion op{layer.integer("num"), layer.integer("coords"), layer.integer("classes")};
  if (layer.flag("do_softmax", true)) {
    op.flattened = {layer.integer("axis"), layer.integer("end_axis")};
  } else {
    op.regions = std::ssize(layer.texts("mask"));
  }
  return make(op, {layer.input()});
}

Values non_max_suppression(L layer) {
  const NonMaxSuppression op{
      layer.choice<bool>("box_encoding", {{"corner", false}, {"center", true}}), true,
      layer.flag("sort_result_descending", true)};
  const auto setting = [&](std::size_t i) {
    return layer.optional_input(i) ? layer.input(i) : scalar(layer.graph, 0);
  };
  const Value scores = layer.input(1);
  const Value sigma = as_float(setting(5));
  const Value most_overlap = where(less(0, sigma), math::kInfinity, as_float(setting(3)));
  const Values kept =
      layer.graph.add(op, {as_float(layer.input()), as_float(scores), as_index(setting(2)),
                           most_overlap, as_float(setting(4)), sigma});
  const DType dtype = layer.dtype("output_type", DType::i64);
  const Value count = extents(kept[0], {0});
  if (layer.opset < 5) {  // The result has room for the most that could be kept.
    const Value most = minimum(extents(scores, {2}), as_index(setting(2))) * extents(scores, {1}) *
                       (layer.opset < 4 ? literal(count, 1) : extents(scores, {0}));
    return {convert(
        make(PadBy{}, {kept[0], literal(count, -1), concat(0, {integers(count, {0}), most - count}),
                       integers(count, {0})}),
        dtype)};
  }
  return {convert(kept[0], dtype),
          concat(1, {as_float(between(kept[0], 1, 0, 2)), unsqueeze(kept[1], 1)}),
          convert(count, dtype)};
}

template <bool Matrix>
Values multiclass_suppression(L layer) {
  using enum MulticlassSuppression::Method;
  MulticlassSuppression op{
      Matrix ? layer.choice<MulticlassSuppression::Method>(
                   "decay_function", {{"linear", linear_decay}, {"gaussian", gaussian_decay}})
             : greedy,
      layer.integer("background_class", -1),
      layer.real("score_threshold", 0),
      limit_of(layer.integer("nms_top_k", -1)),
      limit_of(layer.integer("keep_top_k", -1)),
      layer.flag("normalized", true) ? 0.F : 1.F,
      layer.real("iou_threshold", 0),
      layer.real("nms_eta", 1),
      layer.real("gaussian_sigma", 2),
      layer.real("post_threshold", 0),
      layer.choice<bool>("sort_result_type",
                         {{"none", false}, {"score", false}, {"classid", true}}),
      layer.flag("sort_result_across_batch") &&
          !equal_ignoring_case(layer.text("sort_result_type"), "none")};
  if (Matrix && !op.across_samples) op.by_class = false;  // As OpenVINO has it.
  Values inputs{as_float(layer.input(0)), as_float(layer.input(1))};
  if (layer.optional_input(2)) inputs.push_back(as_index(layer.input(2)));
  const Values kept = layer.graph.add(op, inputs);
  const DType dtype = layer.dtype("output_type", DType::i64);
  return {as_type_of(kept[0], layer.input()), convert(kept[1], dtype), convert(kept[2], dtype)};
}

}  // namespace

Translations detection_operators() {
  return {
      {"DetectionOutput", detection_output},
      {"MatrixNms", multiclass_suppression<true>},
      {"MulticlassNms", multiclass_suppression<false>},
      {"NonMaxSuppression", non_max_suppression},
      {"PriorBox", prior_box},
      {"PriorBoxClustered", clustered_prior_box},
      {"RegionYolo", region_yolo},
      {"ReorgYolo", [](L l) { return make(Reorg{(l.dims("stride") + Dims{0})[0]}, {l.input()}); }},
  };
}

}  // namespace bitmill::openvino

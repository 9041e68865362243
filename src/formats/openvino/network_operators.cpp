// OpenVINO's layers. Like ONNX, it puts channels first.
#include "formats/openvino/operators.h"
#include "ops/convolution.h"
#include "ops/detection.h"
#include "ops/formulas.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/product.h"
#include "ops/reduction.h"
#include "ops/resize.h"
#include "ops/selection.h"
#include "ops/shaping.h"

namespace bitmill::openvino {
namespace {

using L = const Layer&;

Window window_of(L layer) {
  using enum Window::Padding;
  Window window{layer.dims("strides"), layer.dims("dilations")};
  window.padding = layer.choice<Window::Padding>("auto_pad", {{"explicit", given},
                                                              {"notset", given},
                                                              {"valid", given},
                                                              {"same_upper", same_upper},
                                                              {"same_lower", same_lower}});
  if (window.padding != given || equal_ignoring_case(layer.text("auto_pad"), "valid")) {
    return window;
  }
  window.before = layer.dims("pads_begin");
  window.after = layer.dims("pads_end");
  return window;
}

/// Grouped weights have the groups on an axis of their own.
template <bool Transposed, bool Grouped>
Value convolution(L layer) {
  Value weights = layer.input(1);
  Index groups = 1;
  if (Grouped) {
    require_rank(layer.known_input(1), 4);
    groups = weights.shape()[0];
    weights = reshape(weights, Shape{groups * weights.shape()[1]} + weights.shape().from(2));
  }
  Op op = Convolution{window_of(layer), groups};
  if (Transposed) {
    if (layer.optional_input(2) || window_of(layer).padding != Window::Padding::given) {
      unsupported("automatic padding and output shapes are not supported");
    }
    op = TransposedConvolution{window_of(layer), groups, layer.dims("output_padding"), {}};
  }
  return channels_first(make(op, {channels_last(layer.input()), weights}));
}

template <Reducer R>
Value pool(L layer) {
  Pool op{R, layer.dims("kernel"), window_of(layer),
          R == Reducer::mean && !layer.flag("exclude-pad")};
  op.window.round_up =
      layer.choice<bool>("rounding_type", {{"floor", false}, {"ceil", true}, {"ceil_torch", true}});
  op.window.may_start_outside = equal_ignoring_case(layer.text("rounding_type"), "ceil");
  return channels_first(make(op, {channels_last(layer.input())}));
}

Value matmul(L layer) {
  const auto matrix = [&](std::size_t index, const char* transposed) {
    return layer.flag(transposed) ? make(TransposeMatrices{}, {layer.input(index)})
                                  : layer.input(index);
  };
  return make(Dot{}, {matrix(0, "transpose_a"), matrix(1, "transpose_b")});
}

Value batch_norm_inference(L layer) {
  if (layer.opset < 5) unsupported("the form of opset 1 is not supported");
  return channels_first(batch_norm(channels_last(layer.input(0)), layer.input(1), layer.input(2),
                                   layer.input(3), layer.input(4), layer.real("epsilon")));
}

Value group_norm(L layer) {
  require(layer.integer("num_groups") > 0, "num_groups must be positive");
  const Value y = make(GroupNorm{layer.integer("num_groups"), layer.real("epsilon")},
                       {channels_last(layer.input())});
  return channels_first(y * layer.input(1) + layer.input(2));
}

Value mean_variance_norm(L layer) {
  if (layer.opset < 6) unsupported("the form of opset 2 is not supported");
  const auto mean = [&](Value x) {
    return make(ReduceOver{Reducer::mean, true, kMaxRank}, {x, layer.input(1)});
  };
  const Value centred = layer.input() - mean(layer.input());
  if (!layer.flag("normalize_variance")) return centred;
  const Value variance = mean(centred * centred);
  const bool inside =
      layer.choice<bool>("eps_mode", {{"inside_sqrt", true}, {"outside_sqrt", false}});
  return centred / (inside ? square_root(variance + layer.real("eps"))
                           : square_root(variance) + layer.real("eps"));
}

Value normalize_l2(L layer) {
  const Value x = layer.input();
  const Value sum = make(ReduceOver{Reducer::sum, true, kMaxRank}, {x * x, layer.input(1)});
  const bool add = layer.choice<bool>("eps_mode", {{"add", true}, {"max", false}});
  return x / square_root(add ? sum + layer.real("eps") : maximum(sum, layer.real("eps")));
}

Value interpolate(L layer) {
  if (layer.opset < 4) unsupported("the form of opset 1 is not supported");
  for (const char* pads : {"pads_begin", "pads_end"}) {
    if (layer.dims(pads) != Dims::filled(layer.dims(pads).size(), 0)) {
      unsupported("attribute {} is not supported", pads);
    }
  }
  using enum Resize::Filter;
  using enum Resize::Mapping;
  using enum Resize::Rounding;
  Resize op{
      layer.choice<Resize::Filter>(
          "mode",
          {{"nearest", nearest}, {"linear", linear}, {"linear_onnx", linear}, {"cubic", cubic}}),
      layer.choice<Resize::Mapping>("coordinate_transformation_mode",
                                    {{"half_pixel", half_pixel},
                                     {"pytorch_half_pixel", pytorch_half_pixel},
                                     {"asymmetric", asymmetric},
                                     {"tf_half_pixel_for_nn", tf_half_pixel},
                                     {"align_corners", align_corners}}),
      layer.choice<Resize::Rounding>("nearest_mode", {{"round_prefer_floor", half_down},
                                                      {"round_prefer_ceil", half_up},
                                                      {"floor", down},
                                                      {"ceil", up},
                                                      {"simple", up_if_shrinking}})};
  op.cubic_coefficient = layer.real("cube_coeff", -0.75F);
  if (layer.flag("antialias") && equal_ignoring_case(layer.text("mode"), "linear")) {
    unsupported("attribute antialias is not supported");
  }
  const bool by_size =
      layer.choice<bool>("shape_calculation_mode", {{"sizes", true}, {"scales", false}});
  const bool has_both = layer.opset < 11;
  const Value given = layer.input(has_both && !by_size ? 2 : 1);
  return make(op, {layer.input(), by_size ? Value() : given, by_size ? given : Value(),
                   layer.optional_input(has_both ? 3 : 2)});
}

Value prior_box(L layer) {
  if (!layer.reals("fixed_size").empty() || !layer.flag("scale_all_sizes", true)) {
    unsupported("fixed sizes, and scale_all_sizes=false, are not supported");
  }
  std::vector<float> ratios;
  for (const float ratio : layer.reals("aspect_ratio")) {
    const auto is_same = [&](float other) { return std::abs(ratio - other) < 1e-6F; };
    if (is_same(1) || std::ranges::any_of(ratios, is_same)) continue;
    ratios.push_back(ratio);
    if (layer.flag("flip")) ratios.push_back(1 / ratio);
  }
  const float step = layer.real("step", 0);
  PriorBoxes op{{},
                {},
                layer.reals("variance"),
                step,
                step,
                step == 0 ? 0.5F : layer.real("offset"),
                layer.flag("clip")};
  const auto add = [&](float width, float height) {
    op.widths.push_back(width);
    op.heights.push_back(height);
  };
  const std::vector<float> largest = layer.reals("max_size");
  const bool square_first = layer.flag("min_max_aspect_ratios_order", true);
  for (std::size_t i = 0; const float size : layer.reals("min_size")) {
    const float side = i < largest.size() ? std::sqrt(size * largest[i++]) : 0;
    add(size, size);
    if (side > 0 && square_first) add(side, side);
    for (const float ratio : ratios) add(size * std::sqrt(ratio), size / std::sqrt(ratio));
    if (side > 0 && !square_first) add(side, side);
  }
  return make(op, layer.inputs());
}

Value clustered_prior_box(L layer) {
  const auto step = [&](const char* name) {
    return layer.real(name, 0) != 0 ? layer.real(name) : layer.real("step", 0);
  };
  return make(
      PriorBoxes{layer.reals("width"), layer.reals("height"), layer.reals("variance"),
                 step("step_w"), step("step_h"), layer.real("offset"), layer.flag("clip", true)},
      layer.inputs());
}

Value detection_output(L layer) {
  if (layer.optional_input(3) || !layer.flag("normalized") || !layer.flag("share_location", true) ||
      layer.flag("decrease_label_id")) {
    unsupported("only Caffe's form, with shared and normalized locations, is supported");
  }
  const Dims keep = layer.dims("keep_top_k");
  require(!keep.empty(), "attribute keep_top_k is missing");
  const DetectionOutput op{
      layer.choice<bool>("code_type", {{"caffe.PriorBoxParameter.CORNER", false},
                                       {"caffe.PriorBoxParameter.CENTER_SIZE", true}}),
      !layer.flag("variance_encoded_in_target"),
      layer.flag("clip_before_nms"),
      layer.flag("clip_after_nms"),
      layer.integer("background_label_id", 0),
      layer.integer("top_k", -1),
      keep[0],
      layer.real("confidence_threshold", 0),
      layer.real("nms_threshold")};
  // Priors are float32 even in a float16 model.
  return make(op, {layer.input(0), layer.input(1), convert(layer.input(2), DType::f32)});
}

}  // namespace

Translations network_operators() {
  return {
      {"AvgPool", pool<Reducer::mean>},
      {"BatchNormInference", batch_norm_inference},
      {"Convolution", convolution<false, false>},
      {"ConvolutionBackpropData", convolution<true, false>},
      {"CTCGreedyDecoder",
       [](L l) { return make(GreedyDecoder{l.flag("ctc_merge_repeated", true)}, l.inputs()); }},
      {"DetectionOutput", detection_output},
      {"GroupConvolution", convolution<false, true>},
      {"GroupConvolutionBackpropData", convolution<true, true>},
      {"GroupNormalization", group_norm},
      {"Interpolate", interpolate},
      {"LogSoftmax",
       [](L l) {
         return make(SoftmaxAlong{l.integer("axis", 1), false, true}, l.inputs());
       }},
      {"MatMul", matmul},
      {"MaxPool", pool<Reducer::max>},
      {"MVN", mean_variance_norm},
      {"NormalizeL2", normalize_l2},
      {"PriorBox", prior_box},
      {"PriorBoxClustered", clustered_prior_box},
      {"SoftMax", [](L l) { return make(SoftmaxAlong{l.integer("axis", 1)}, l.inputs()); }},
  };
}

}  // namespace bitmill::openvino

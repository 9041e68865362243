// The operators of Blueoil's graphs in bitmill's vocabulary. They have channels last, as we do.
#include <algorithm>
#include "formats/blueoil/node.h"
#include "ops/convolution.h"
#include "ops/low_bit.h"
#include "ops/normalization.h"
#include "ops/product.h"
#include "ops/resize.h"
#include "ops/shuffles.h"

namespace bitmill::blueoil {
namespace {

using N = const Node&;

void require_channels_last(N node) {
  const std::string_view format = node.text("data_format");
  if (!format.empty() && format != "NHWC") unsupported("data_format {} is not supported", format);
}

Dims spatial(N node, std::string_view name) {
  const Dims all = node.list(name);
  if (all.empty()) return {};
  if (all.size() != 4 || all[0] != 1 || all[3] != 1) {
    unsupported("{} {} is not supported", name, all);
  }
  return all.slice(1, 3);
}

Window window_of(N node) {
  require_channels_last(node);
  const std::string_view padding = node.text("padding");
  if (padding != "SAME" && padding != "VALID") {
    unsupported("padding '{}' is not supported", padding);
  }
  return {.strides = spatial(node, "strides"),
          .dilations = spatial(node, "dilations"),
          .padding = padding == "SAME" ? Window::Padding::same_upper : Window::Padding::given};
}

/// Weights are [height, width, channels, filters].
Value convolution(N node) {
  return make(Convolution{window_of(node)}, {node.input(), permuted(node.input(1), {3, 2, 0, 1})});
}

template <Reducer R>
Value pool(N node) {
  return make(Pool{R, spatial(node, "ksize"), window_of(node)}, {node.input()});
}

Value batch_normalization(N node) {
  require_channels_last(node);
  if (node.flag("is_training")) unsupported("training mode is not supported");
  return batch_norm(node.input(), node.input(1), node.input(2), node.input(3), node.input(4),
                    node.real("epsilon", 1e-4F));
}

template <bool ToSpace>
Value shuffle(N node) {
  require_channels_last(node);
  return make(BlockShuffle{node.integer("block_size"), ToSpace}, {node.input()});
}

/// Over all the axes, or all but the last. It is computed now, since rules look at it often.
Value over_weights(Reducer reducer, Value weights, bool by_filter = false) {
  const Value result =
      reduce(reducer, weights, Dims::range(0, weights.rank() - (by_filter ? 1 : 0)));
  return weights.graph().constant(
      result.constant()->load().reshaped(by_filter ? Shape{result.size()} : Shape()));
}

/// Old files take TensorFlow's Sign, for which zero is zero.
template <bool ByFilter>
Value binary_weights(N node) {
  const Value weights = node.known_input(0);
  const bool has_zeros =
      node.calls("Sign") && as_scalar(over_weights(Reducer::min, absolute(weights))) == 0;
  return (has_zeros ? on_levels(function_of<fn::Sign>(weights), -1, 1) : bipolar(weights)) *
         over_weights(Reducer::mean, absolute(weights), ByFilter);
}

Value beyond(Value weights, Value threshold) {
  return on_levels(as_float(less(threshold, weights)) - as_float(less(weights, -threshold)), -1, 1);
}

Value ternary_weights(N node) {
  const Value weights = node.known_input(0);
  const Value signs = beyond(weights, 0.7 * over_weights(Reducer::mean, absolute(weights)));
  return signs * node.graph.constant((over_weights(Reducer::sum, signs * weights) /
                                      over_weights(Reducer::sum, absolute(signs)))
                                         .constant()
                                         ->load());
}

Value trained_ternary_weights(N node) {
  const Value weights = node.known_input(0);
  const Value signs =
      beyond(weights, (node.optional_input(3) ? node.input(3) : literal(weights, 0.05)) *
                          over_weights(Reducer::max, absolute(weights)));
  return signs * where(less(signs, 0), node.input(2), node.input(1));
}

/// Old files round ties to even, and newer ones up.
Value linear_activation(N node) {
  const Index bits = node.known_integer(1);
  require(bits > 0 && bits <= 32, "it cannot have {} bits", bits);
  const double top = std::exp2(bits) - 1;
  const Value most = node.input(2);
  const Value steps = clamp(node.input(), 0, most) / most * top;
  return on_levels(node.calls("Round") ? steps : function_of<fn::Floor>(steps + 0.5), 0, top) /
         top * most;
}

Value concatenate(N node) {
  Values parts = node.inputs();
  parts.pop_back();
  require(!parts.empty(), "it has nothing to join");
  return concat(node.known_integer(parts.size()), parts);
}

Values split(N node) {
  const Index count = node.integer("num_split");
  require(count > 0 && count <= 65536, "it cannot have {} parts", count);
  return node.graph.add(Split{node.known_integer(0), static_cast<int>(count)}, {node.input(1), {}});
}

Value strided_slice(N node) {
  const auto mask = [&](std::string_view name) { return mask_bits(node.integer(name)); };
  return make(StridedSlice{mask("begin_mask"), mask("end_mask"), mask("new_axis_mask"),
                           mask("shrink_axis_mask"), mask("ellipsis_mask")},
              {node.input(), node.input(1), node.input(2), node.input(3)});
}

Value resize(N node) {
  return make(tensorflow_resize(Resize::Filter::nearest, node.flag("align_corners"),
                                node.flag("half_pixel_centers")),
              {node.input(), {}, node.input(1), integers(node.input(), {1, 2}), {}});
}

Values unique(N node) {
  const Values found = distinct(node.input(), std::nullopt, false);
  return {found[0], convert(found[2], node.dtype("out_idx", DType::i32))};
}

Value gather_operator(N node) {
  if (node.integer("batch_dims") != 0) unsupported("batch_dims is not supported");
  return gather(node.input(), node.optional_input(2) ? node.known_integer(2) : 0, node.input(1));
}

}  // namespace

const Translations& translations() {
  static const Translations kAll = {
      {"Add", function<fn::Add>},
      {"AddV2", function<fn::Add>},
      {"AvgPool", pool<Reducer::mean>},
      {"BiasAdd",
       [](N n) {
         require_channels_last(n);
         return function<fn::Add>(n);
       }},
      {"BinaryChannelWiseMeanScalingQuantizer", binary_weights<true>},
      {"BinaryMeanScalingQuantizer", binary_weights<false>},
      {"Cast", [](N n) { return convert(n.input(), n.dtype("DstT", DType::f32)); }},
      {"ConcatV2", concatenate},
      {"Const", [](N n) { return n.graph.constant(n.tensor()); }},
      {"Conv2D", convolution},
      {"DepthToSpace", shuffle<true>},
      {"FusedBatchNorm", batch_normalization},
      {"FusedBatchNormV3", batch_normalization},
      {"Gather", gather_operator},
      {"GatherV2", gather_operator},
      {"Identity", [](N n) { return n.input(); }},
      {"LeakyRelu", [](N n) { return function_of<fn::PRelu>(n.input(), n.real("alpha", 0.2F)); }},
      {"LinearMidTreadHalfQuantizer", linear_activation},
      {"MatMul",
       [](N n) {
         return make(MatMul{}, {transposed_if(n.flag("transpose_a"), n.input()),
                                transposed_if(n.flag("transpose_b"), n.input(1))});
       }},
      {"Maximum", function<fn::Maximum>},
      {"MaxPool", pool<Reducer::max>},
      {"Minimum", function<fn::Minimum>},
      {"Mul", function<fn::Multiply>},
      {"Pad",
       [](N n) {
         return make(PadBy{}, {n.input(), {}, permuted(n.input(1), {1, 0}), {}});
       }},
      {"Prod",
       [](N n) { return reduced(Reducer::product, n.input(), n.input(1), n.flag("keep_dims")); }},
      {"QTZ_binary_channel_wise_mean_scaling", binary_weights<true>},
      {"QTZ_binary_mean_scaling", binary_weights<false>},
      {"QTZ_linear_mid_tread_half", linear_activation},
      {"Relu", [](N n) { return relu(n.input()); }},
      {"Reshape", [](N n) { return reshaped_to(n.input(), n.input(1)); }},
      {"ResizeNearestNeighbor", resize},
      {"Shape", [](N n) { return convert(shape_of(n.input()), n.dtype("out_type", DType::i32)); }},
      {"Slice", [](N n) { return sliced_by_lengths(n.input(), n.input(1), n.input(2)); }},
      {"Softmax", [](N n) { return make(SoftmaxAlong{}, {n.input()}); }},
      {"SpaceToDepth", shuffle<false>},
      {"Split", split},
      {"StridedSlice", strided_slice},
      {"Sub", function<fn::Subtract>},
      {"Transpose", [](N n) { return permuted(n.input(), to_dims(n.known_input(1))); }},
      {"ttq_weight_quantizer", trained_ternary_weights},
      {"twn_weight_quantizer", ternary_weights},
      {"Unique", unique},
  };
  return kAll;
}

}  // namespace bitmill::blueoil

// ONNX's layers. ONNX puts channels first and bitmill last, so each moves that axis and moves it
// back; the rewrite rules cancel the moves between layers.
#include "formats/onnx/operators.h"
#include "ops/attention.h"
#include "ops/convolution.h"
#include "ops/formulas.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/product.h"
#include "ops/reduction.h"
#include "ops/resize.h"
#include "ops/shaping.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

Value plus_optional(Value x, Value bias) { return bias ? x + bias : x; }

Value convolve(N node, const Op& op) {
  const Value weights = node.input(1);
  const Dims kernel = node.dims("kernel_shape");
  if (weights.is_typed() && !kernel.empty()) {
    require(weights.rank() > 2 && weights.shape().from(2) == kernel,
            "kernel_shape {} does not match weights {}", kernel, weights.shape());
  }
  const Value y = make(op, {channels_last(node.input()), weights});
  return channels_first(plus_optional(y, node.optional_input(2)));
}

Value conv_transpose(N node) {
  return convolve(node,
                  TransposedConvolution{window_of(node), node.integer("group", 1),
                                        node.dims("output_padding"), node.dims("output_shape")});
}

Value pool_of(N node, Reducer reducer, Value x) {
  node.ignore("storage_order");  // Of the indices, an output that is not supported.
  Pool op{reducer, node.dims("kernel_shape"), window_of(node), node.flag("count_include_pad")};
  require(!op.kernel.empty(), "attribute kernel_shape is missing");
  op.window.round_up = node.flag("ceil_mode");
  return channels_first(make(op, {channels_last(x)}));
}

template <Reducer R>
Value pool(N node) {
  return pool_of(node, R, node.input());
}

Value lp_pool(N node) {
  const auto p = static_cast<double>(node.integer("p", 2));
  return power(pool_of(node, Reducer::sum, power(absolute(node.input()), p)), 1 / p);
}

template <Reducer R>
Value global_pool(N node) {
  return make(ReduceOver{R, true, 2}, {node.input(), {}});
}

Value gemm(N node) {
  const auto matrix = [&](std::size_t index, std::string_view transposed) {
    return node.flag(transposed) ? make(TransposeMatrices{}, {node.input(index)})
                                 : node.input(index);
  };
  const Value y = make(Dot{}, {matrix(0, "transA"), matrix(1, "transB")}) * node.real("alpha", 1);
  const float beta = node.real("beta", 1);
  return node.optional_input(2) && beta != 0 ? y + node.input(2) * beta : y;
}

float epsilon_of(N node) {
  node.ignore("stash_type");  // The precision of the statistics; ours is the input's.
  return node.real("epsilon", 1e-5F);
}

Value batch_normalization(N node) {
  node.ignore("momentum");
  node.only("spatial", 1);
  node.only("training_mode", 0);
  if (node.output_count() > 1) unsupported("training mode is not supported");
  return channels_first(batch_norm(channels_last(node.input(0)), node.input(1), node.input(2),
                                   node.input(3), node.input(4), epsilon_of(node)));
}

Value group_norm(N node, Index groups) {
  const Value y = make(GroupNorm{groups, epsilon_of(node)}, {channels_last(node.input())});
  return channels_first(y * node.input(1) + node.input(2));
}

Value group_norm_by_channel(N node) {
  if (node.opset < 21) unsupported("the deprecated form of opset 18 is not supported");
  const Index groups = node.integer("num_groups");
  require(groups > 0, "num_groups must be positive");
  return group_norm(node, groups);
}

Value normalized(N node, bool centre) {
  const NormalizeFrom op{node.integer("axis", -1), {epsilon_of(node), centre}};
  return plus_optional(make(op, {node.input()}) * node.input(1), node.optional_input(2));
}

Values layer_norm(N node) {
  const ReduceOver row_mean{Reducer::mean, true, node.integer("axis", -1)};
  const Value mean = make(row_mean, {node.input(), {}});
  const Value centred = node.input() - mean;
  const Value variance = make(row_mean, {centred * centred, {}});
  return {normalized(node, true), mean, 1 / square_root(variance + epsilon_of(node))};
}

Value local_response_norm(N node) {
  const LocalResponseNorm op{node.integer("size"), node.real("alpha", 1e-4F),
                             node.real("beta", 0.75F), node.real("bias", 1)};
  return channels_first(make(op, {channels_last(node.input())}));
}

Value mean_variance_norm(N node) {
  const Value axes = node.has("axes") ? node.constant("axes") : integers(node.input(), {0, 2, 3});
  const Value centred = node.input() - make(ReduceOver{Reducer::mean}, {node.input(), axes});
  return centred / (square_root(make(ReduceOver{Reducer::mean}, {centred * centred, axes})) + 1e-9);
}

Value lp_norm(N node) {
  const Value x = node.input();
  const Index p = node.integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  const Value sum =
      make(ReduceOver{}, {p == 1 ? absolute(x) : x * x, integers(x, {node.integer("axis", -1)})});
  const Value length = p == 1 ? sum : square_root(sum);
  return x / where(equal(length, 0), 1, length);
}

template <bool Log>
Value softmax(N node) {
  const bool flattens = node.opset < 13;
  return make(SoftmaxAlong{node.integer("axis", flattens ? 1 : -1), flattens, Log}, node.inputs());
}

Values attention(N node) {
  node.ignore("qk_matmul_output_mode");  // Of an output that is not supported.
  node.only("softmax_precision", 1);
  if (node.optional_input(6)) unsupported("input nonpad_kv_seqlen is not supported");
  const MultiHeadAttention op{node.integer("q_num_heads", 0), node.integer("kv_num_heads", 0),
                              node.real("scale", 0), node.real("softcap", 0),
                              node.flag("is_causal")};
  return node.graph.add(op, {node.input(0), node.input(1), node.input(2), node.optional_input(3),
                             node.optional_input(4), node.optional_input(5)});
}

Value rotary_embedding(N node) {
  const auto table = [&](std::size_t index) {
    return node.optional_input(3) ? make(Gather{0}, {node.input(index), node.input(3)})
                                  : node.input(index);
  };
  node.ignore("rotary_embedding_dim");  // The tables say the same.
  return make(Rotary{node.integer("num_heads", 0), node.flag("interleaved")},
              {node.input(), table(1), table(2)});
}

Resize::Filter filter_of(N node) {
  using enum Resize::Filter;
  return node.choice<Resize::Filter>(
      "mode", {{"nearest", nearest}, {"linear", linear}, {"bilinear", linear}, {"cubic", cubic}});
}

/// Upsample, and Resize in opset 10.
Value upsample(N node) {
  const Resize op{filter_of(node), Resize::Mapping::asymmetric, Resize::Rounding::up_if_shrinking};
  return make(op, {node.input(), node.attribute_or_input("scales", 9, 1), {}, {}});
}

Value resize(N node) {
  if (node.opset < 11) return upsample(node);
  using enum Resize::Mapping;
  using enum Resize::Rounding;
  using enum Resize::Fit;
  node.ignore("extrapolation_value");  // For tf_crop_and_resize alone, like input 1.
  const Resize op{filter_of(node),
                  node.choice<Resize::Mapping>("coordinate_transformation_mode",
                                               {{"half_pixel", half_pixel},
                                                {"half_pixel_symmetric", half_pixel_symmetric},
                                                {"pytorch_half_pixel", pytorch_half_pixel},
                                                {"tf_half_pixel_for_nn", tf_half_pixel},
                                                {"align_corners", align_corners},
                                                {"asymmetric", asymmetric}}),
                  node.choice<Resize::Rounding>("nearest_mode", {{"round_prefer_floor", half_down},
                                                                 {"round_prefer_ceil", half_up},
                                                                 {"floor", down},
                                                                 {"ceil", up}}),
                  node.choice<Resize::Fit>(
                      "keep_aspect_ratio_policy",
                      {{"stretch", stretch}, {"not_larger", within}, {"not_smaller", cover}}),
                  node.real("cubic_coeff_a", -0.75F),
                  node.flag("exclude_outside"),
                  node.flag("antialias")};
  return make(
      op, {node.input(), node.optional_input(2), node.optional_input(3), node.constant("axes")});
}

}  // namespace

Window window_of(NodeReader& node) {
  using Padding = Window::Padding;
  Window window{node.dims("strides"), node.dims("dilations")};
  window.padding = node.choice<Padding>("auto_pad", {{"NOTSET", Padding::given},
                                                     {"", Padding::given},
                                                     {"VALID", Padding::given},
                                                     {"SAME_UPPER", Padding::same_upper},
                                                     {"SAME_LOWER", Padding::same_lower}});
  const Dims pads = node.dims("pads");
  window.before = pads.first(pads.size() / 2);
  window.after = pads.from(pads.size() / 2);
  return window;
}

Translations network_operators() {
  return {
      {"Attention", attention},
      {"AveragePool", pool<Reducer::mean>},
      {"BatchNormalization", batch_normalization},
      {"Conv",
       [](N n) {
         return convolve(n, Convolution{window_of(n), n.integer("group", 1)});
       }},
      {"ConvTranspose", conv_transpose},
      {"Gemm", gemm},
      {"GlobalAveragePool", global_pool<Reducer::mean>},
      {"GlobalMaxPool", global_pool<Reducer::max>},
      {"GroupNormalization", group_norm_by_channel},
      {"InstanceNormalization", [](N n) { return group_norm(n, 0); }},
      {"LayerNormalization", layer_norm},
      {"LogSoftmax", softmax<true>},
      {"LpNormalization", lp_norm},
      {"LpPool", lp_pool},
      {"LRN", local_response_norm},
      {"MatMul", [](N n) { return make(Dot{}, n.inputs()); }},
      {"MaxPool", pool<Reducer::max>},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"Resize", resize},
      {"RMSNormalization", [](N n) { return normalized(n, false); }},
      {"RotaryEmbedding", rotary_embedding},
      {"Softmax", softmax<false>},
      {"Upsample", upsample},
  };
}

}  // namespace bitmill::onnx

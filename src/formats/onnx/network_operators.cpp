// ONNX's layers. ONNX puts channels first and bitmill last, so each moves that axis and moves it
// back; the rewrite rules cancel the moves between layers.
#include "formats/onnx/operators.h"
#include "ops/convolution.h"
#include "ops/normalization.h"
#include "ops/patches.h"
#include "ops/product.h"
#include "ops/sampling.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

Value plus_optional(Value x, Value bias) { return bias ? x + bias : x; }

Value convolve(N node, const Op& op, const Values& others = {}, std::size_t bias = 2) {
  const Value weights = node.input(1);
  const Dims kernel = node.dims("kernel_shape");
  if (weights.is_typed() && !kernel.empty()) {
    require(weights.rank() > 2 && weights.shape().from(2) == kernel,
            "kernel_shape {} does not match weights {}", kernel, weights.shape());
  }
  const Value y = make(op, joined({channels_last(node.input()), weights}, others));
  return channels_first(plus_optional(y, node.optional_input(bias)));
}

Value conv_transpose(N node) {
  Window window = window_of(node);
  if (node.has("output_shape") && window.padding == Window::Padding::given) {
    window.padding = Window::Padding::same_lower;
  }
  return convolve(
      node, TransposedConvolution{window, node.integer("group", 1), node.dims("output_padding")},
      {node.constant("output_shape")});
}

Value deform_conv(N node) {
  node.ignore("offset_group");  // The offsets say the same.
  const Value mask = node.optional_input(4);
  return convolve(node, DeformableConvolution{window_of(node), node.integer("group", 1)},
                  {channels_last(node.input(2)), mask ? channels_last(mask) : mask}, 3);
}

Value pooled(N node, Reducer reducer, Value x) {
  return channels_first(make(pool_of(node, reducer), {channels_last(x)}));
}

Values max_pool(N node) {
  const PoolIndices indices{pool_of(node, Reducer::max), 0, node.flag("storage_order")};
  return {pooled(node, Reducer::max, node.input()),
          node.output_count() > 1 ? make(indices, {node.input()}) : Value()};
}

Value max_unpool(N node) {
  const Value x = node.input();
  const Dims kernel = node.dims("kernel_shape");
  const Geometry geometry = window_of(node).complete(Shape::filled(kernel.size() + 2, 1), kernel);
  const auto list = [&](const Dims& dims) { return integers(x, {dims.begin(), dims.end()}); };
  const Value spatial = (make(ShapeOf{2}, {x}) - 1) * list(geometry.strides) + list(kernel) -
                        list(geometry.before) - list(geometry.after);
  const Value shape =
      node.optional_input(2) ? node.input(2) : concat(0, {extents(x, {0, 1}), spatial});
  return put(filled(literal(x, 0), shape), node.input(1), x);
}

template <bool Global>
Value lp_pool(N node) {
  const auto p = static_cast<double>(node.integer("p", 2));
  const Value terms = power(absolute(node.input()), p);
  return power(Global ? make(ReduceOver{Reducer::sum, true, 2}, {terms, {}})
                      : pooled(node, Reducer::sum, terms),
               1 / p);
}

template <Reducer R>
Value global_pool(N node) {
  return make(ReduceOver{R, true, 2}, {node.input(), {}});
}

Value gemm(N node) {
  const Value y = make(Dot{}, {transposed_if(node.flag("transA"), node.input(0)),
                               transposed_if(node.flag("transB"), node.input(1))}) *
                  node.real("alpha", 1);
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
  return make(op, {node.input(), integers(node.input(), {1})});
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
      {"AveragePool", [](N n) { return pooled(n, Reducer::mean, n.input()); }},
      {"BatchNormalization", batch_normalization},
      {"Col2Im", [](N n) { return make(AddPatches{window_of(n)}, n.inputs()); }},
      {"Conv",
       [](N n) {
         return convolve(n, Convolution{window_of(n), n.integer("group", 1)});
       }},
      {"ConvTranspose", conv_transpose},
      {"DeformConv", deform_conv},
      {"Gemm", gemm},
      {"GlobalAveragePool", global_pool<Reducer::mean>},
      {"GlobalLpPool", lp_pool<true>},
      {"GlobalMaxPool", global_pool<Reducer::max>},
      {"GroupNormalization", group_norm_by_channel},
      {"InstanceNormalization", [](N n) { return group_norm(n, 0); }},
      {"LayerNormalization", layer_norm},
      {"LogSoftmax", softmax<true>},
      {"LpNormalization", lp_norm},
      {"LpPool", lp_pool<false>},
      {"LRN", local_response_norm},
      {"MatMul", [](N n) { return make(Dot{}, n.inputs()); }},
      {"MaxPool", max_pool},
      {"MaxUnpool", max_unpool},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"RMSNormalization", [](N n) { return normalized(n, false); }},
      {"Softmax", softmax<false>},
  };
}

Pool pool_of(NodeReader& node, Reducer reducer) {
  Pool op{reducer, node.dims("kernel_shape"), window_of(node), node.flag("count_include_pad")};
  require(!op.kernel.empty(), "attribute kernel_shape is missing");
  op.window.round_up = node.flag("ceil_mode");
  return op;
}

}  // namespace bitmill::onnx

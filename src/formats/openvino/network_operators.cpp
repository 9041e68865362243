// OpenVINO's layers. Like ONNX, it puts channels first.
#include "formats/openvino/operators.h"
#include "ops/attention.h"
#include "ops/convolution.h"
#include "ops/low_bit.h"
#include "ops/normalization.h"
#include "ops/patches.h"
#include "ops/product.h"
#include "ops/sampling.h"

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

Value convolve(L layer, const Op& op, const Values& others) {
  return channels_first(make(op, joined({channels_last(layer.input())}, others)));
}

/// Without an output shape, automatic pads are zeros. With one, the odd pad of same_upper comes
/// first.
template <bool Grouped>
Value transposed_convolution(L layer) {
  using enum Window::Padding;
  Window window = window_of(layer);
  if (window.padding != given) {
    window.padding =
        !layer.optional_input(2) ? given : (window.padding == same_upper ? same_lower : same_upper);
  }
  const Dims extra = layer.dims("output_padding");
  return convolve(layer,
                  Grouped ? Op(GroupedConvolution{window, true, extra})
                          : Op(TransposedConvolution{window, 1, extra}),
                  {layer.input(1), layer.optional_input(2)});
}

/// Both sides stand for -1 and 1. Taking the pad value off the input makes the padding zeros.
Value binary_convolution(L layer) {
  layer.choice<bool>("mode", {{"xnor-popcount", true}});
  const Value x = layer.input();
  const Value weights = bipolar(as_float(layer.input(1)) - 0.5);
  const float outside = layer.real("pad_value");
  const Value signs = bipolar(as_float(less(0, x)) - 0.5) - outside;
  const Value y = make(Convolution{window_of(layer)}, {channels_last(signs), weights});
  return as_type_of(
      channels_first(y + make(ReduceOver{Reducer::sum, false, 1}, {weights, {}}) * outside), x);
}

Value deformable_convolution(L layer) {
  const auto pixels = [&](std::size_t i) {
    return layer.optional_input(i) ? channels_last(as_float(layer.input(i))) : Value();
  };
  const DeformableConvolution op{window_of(layer), layer.integer("group", 1),
                                 layer.flag("bilinear_interpolation_pad")};
  return as_type_of(
      channels_first(make(op, {pixels(0), as_float(layer.input(2)), pixels(1), pixels(3)})),
      layer.input());
}

Value image_patches(L layer) {
  Window window = window_of(layer);
  window.dilations = layer.dims("rates");
  return convolve(layer, Patches{layer.dims("sizes"), window}, {});
}

Pool pool_of(L layer, Reducer reducer) {
  Pool op{reducer, layer.dims("kernel"), window_of(layer),
          reducer == Reducer::mean && !layer.flag("exclude-pad")};
  op.window.round_up =
      layer.choice<bool>("rounding_type", {{"floor", false}, {"ceil", true}, {"ceil_torch", true}});
  op.window.may_start_outside = equal_ignoring_case(layer.text("rounding_type"), "ceil");
  op.count_overhang =
      std::ranges::any_of(op.window.before + op.window.after, [](Index pad) { return pad > 0; });
  return op;
}

Values max_pool(L layer) {
  const Pool op = pool_of(layer, Reducer::max);
  const Value y = convolve(layer, op, {});
  if (layer.output_count() < 2) return {y};
  return {y, convert(make(PoolIndices{op, layer.integer("axis", 0)}, {layer.input()}),
                     layer.dtype("index_element_type", DType::i64))};
}

template <Reducer R>
Values adaptive_pool(L layer) {
  Values results = layer.graph.add(AdaptivePool{R}, {channels_last(layer.input()), layer.input(1)});
  std::ranges::transform(results, results.begin(), channels_first);
  if (R == Reducer::max) {
    results[1] = convert(results[1], layer.dtype("index_element_type", DType::i64));
  }
  return results;
}

Value matmul(L layer) {
  return make(Dot{}, {transposed_if(layer.flag("transpose_a"), layer.input(0)),
                      transposed_if(layer.flag("transpose_b"), layer.input(1))});
}

Value attention(L layer) {
  if (layer.optional_input(5)) unsupported("attention sinks are not supported");
  return make(DotProductAttention{layer.flag("causal")},
              {layer.input(0), layer.input(1), layer.input(2), layer.optional_input(3),
               layer.optional_input(4)});
}

Value batch_norm_inference(L layer) {
  const Dims order = layer.opset < 5 ? Dims{2, 0, 1} : Dims{0, 1, 2};  // Data, gain and bias.
  return channels_first(batch_norm(channels_last(layer.input(order[0])), layer.input(order[1]),
                                   layer.input(order[2]), layer.input(3), layer.input(4),
                                   layer.real("epsilon")));
}

Value group_norm(L layer) {
  require(layer.integer("num_groups") > 0, "num_groups must be positive");
  const Value y = make(GroupNorm{layer.integer("num_groups"), layer.real("epsilon")},
                       {channels_last(layer.input())});
  return channels_first(y * layer.input(1) + layer.input(2));
}

Value mean_variance_norm(L layer) {
  const bool is_old = layer.opset < 6;
  const ReduceOver row_mean{Reducer::mean, true,
                            !is_old ? kMaxRank : (layer.flag("across_channels") ? 1 : 2)};
  const Value axes = is_old ? layer.list("reduction_axes") : layer.input(1);
  const auto mean = [&](Value x) { return make(row_mean, {x, axes}); };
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
  const Value sum = reduced(Reducer::sum, x * x, layer.input(1));
  const bool add = layer.choice<bool>("eps_mode", {{"add", true}, {"max", false}});
  return x / square_root(add ? sum + layer.real("eps") : maximum(sum, layer.real("eps")));
}

Value global_response_norm(L layer) {
  const Value x = layer.input();
  return x / square_root(reduced(Reducer::sum, x * x, integers(x, {1})) + layer.real("bias"));
}

}  // namespace

Translations network_operators() {
  return {
      {"AdaptiveAvgPool", adaptive_pool<Reducer::mean>},
      {"AdaptiveMaxPool", adaptive_pool<Reducer::max>},
      {"AvgPool", [](L l) { return convolve(l, pool_of(l, Reducer::mean), {}); }},
      {"BatchNormInference", batch_norm_inference},
      {"BinaryConvolution", binary_convolution},
      {"Col2Im", [](L l) { return make(AddPatches{window_of(l)}, l.inputs()); }},
      {"Convolution", [](L l) { return convolve(l, Convolution{window_of(l)}, {l.input(1)}); }},
      {"ConvolutionBackpropData", transposed_convolution<false>},
      {"DeformableConvolution", deformable_convolution},
      {"ExtractImagePatches", image_patches},
      {"GRN", global_response_norm},
      {"GroupConvolution",
       [](L l) { return convolve(l, GroupedConvolution{window_of(l)}, {l.input(1)}); }},
      {"GroupConvolutionBackpropData", transposed_convolution<true>},
      {"GroupNormalization", group_norm},
      {"LogSoftmax",
       [](L l) {
         return make(SoftmaxAlong{l.integer("axis", 1), false, true}, l.inputs());
       }},
      {"LRN",
       [](L l) {
         return make(
             LocalResponseNorm{l.integer("size"), l.real("alpha"), l.real("beta"), l.real("bias")},
             l.inputs());
       }},
      {"MatMul", matmul},
      {"MaxPool", max_pool},
      {"MVN", mean_variance_norm},
      {"NormalizeL2", normalize_l2},
      {"ScaledDotProductAttention", attention},
      {"SoftMax", [](L l) { return make(SoftmaxAlong{l.integer("axis", 1)}, l.inputs()); }},
  };
}

}  // namespace bitmill::openvino

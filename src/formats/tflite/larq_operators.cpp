// The custom operators of Larq Compute Engine. Between two of them, signs are never packed its way.
#include "formats/tflite/custom_options.h"
#include "formats/tflite/operators.h"
#include "formats/tflite/quantized.h"
#include "ops/convolution.h"
#include "ops/low_bit.h"

namespace bitmill::tflite {
namespace {

using N = const Node&;

Index channels_of(const Declared& tensor) {
  require(tensor.info.shape && !tensor.info.shape->empty(), "'{}' has no channels",
          tensor.info.name);
  return tensor.info.shape->back();
}

Value signs_in(Value words, Index channels) {
  return made_by<PackSigns>(words) != nullptr ? words.node().inputs[0]
                                              : make(UnpackSigns{channels}, {words});
}

Value packed(Value signs) { return make(PackSigns{}, {signs}); }

/// Real numbers as the node's result.
Value as_result(N node, Value y) {
  return node.result().is_quantized() ? bounded(node, round_half_away(y / node.result().scale()))
                                      : y;
}

Window window_of(const CustomOptions& options) {
  return {.strides = {options.integer("stride_height"), options.integer("stride_width")},
          .padding = options.integer("padding") == 0 ? Window::Padding::same_upper
                                                     : Window::Padding::given};
}

Value quantize(N node) {
  const Value x = as_float(term(node, 0));
  return packed(bipolar(node.declared[0].info.dtype == DType::boolean ? x - 0.5 : x));
}

Value dequantize(N node) {
  const Value signs = signs_in(node.input(), channels_of(node.result()));
  return node.result().info.dtype == DType::boolean ? less(0, signs) : as_result(node, signs);
}

Value max_pool(N node) {
  const CustomOptions options(node);
  const Pool pool{Reducer::max,
                  {options.integer("filter_height"), options.integer("filter_width")},
                  window_of(options)};
  return packed(make(pool, {signs_in(node.input(), 32 * channels_of(node.declared[0]))}));
}

Value convolution(N node) {
  const CustomOptions options(node);
  const Index channels = options.integer("channels_in");
  const Index words = channels_of(node.declared[1]);
  require(channels > 0 && words > 0 && ceil_div(channels, 32) % words == 0,
          "its filters do not fit {} channels", channels);
  Convolution op{window_of(options), ceil_div(channels, 32) / words};
  op.window.dilations = {options.integer("dilation_height_factor"),
                         options.integer("dilation_width_factor")};
  const Value weights =
      permuted(make(UnpackSigns{channels / op.groups}, {node.known_input(1)}), {0, 3, 1, 2});
  const Value x = between(signs_in(node.input(), channels), -1, 0, channels);

  // Padding of ones is padding of zeros around x - 1.
  const bool pads_ones =
      options.integer("pad_values") != 0 && op.window.padding != Window::Padding::given;
  Value dots = make(op, {pads_ones ? x - 1 : x, weights});
  if (pads_ones) {
    dots = dots + node.graph().constant(
                      make(ReduceOver{Reducer::sum, false, 1}, {weights, {}}).constant()->load());
  }
  if (node.result().info.dtype == DType::i32) {
    return packed(
        bipolar(dots - (weights.shape().from(1).product() - 2 * as_float(node.input(4)))));
  }
  const auto [low, high] = activation_bounds(options.integer("fused_activation_function"));
  return as_result(
      node, (std::isinf(low) ? dots : clamp(dots, low, high)) * node.input(2) + node.input(3));
}

}  // namespace

Builtins larq_operators() {
  return {
      {"LceBconv2d", Builtin::kCustom, convolution, kQuantizedToo},
      {"LceBMaxPool2d", Builtin::kCustom, max_pool},
      {"LceDequantize", Builtin::kCustom, dequantize, kQuantizedToo},
      {"LceQuantize", Builtin::kCustom, quantize, kQuantizedToo},
  };
}

}  // namespace bitmill::tflite

// ONNX's quantized operators. Sums are exact, in int32.
#include "formats/onnx/operators.h"
#include "ops/convolution.h"
#include "ops/product.h"
#include "ops/quantization.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

Value spread(Value parameter, Value x, const SpreadOver& how) {
  return parameter ? make(how, {parameter, x}) : parameter;
}

Value zero_of(N node, DType dtype) { return convert(scalar(node.graph, 0), dtype); }

Value quantize(N node) {
  node.ignore("saturate");  // For 8-bit floats alone.
  node.only("precision", 0);
  const SpreadOver how{node.integer("axis", 1), node.integer("block_size", 0)};
  const Index type = node.integer("output_dtype", 0);
  Value zero = node.optional_input(2);
  if (!zero) zero = zero_of(node, type == 0 ? DType::u8 : to_dtype(type));
  const Value x = make(ConvertLike{}, {node.input(), node.input(1)});
  return make(RoundToGrid{}, {x / spread(node.input(1), x, how), spread(zero, x, how)});
}

Value dequantize(N node) {
  const SpreadOver how{node.integer("axis", 1), node.integer("block_size", 0)};
  const Value x = node.input();
  const Value zero = node.optional_input(2) ? convert(node.input(2), DType::i32) : Value();
  const Value y =
      as_float(centred(x, spread(zero, x, how))) * spread(as_float(node.input(1)), x, how);
  const Index type = node.integer("output_dtype", 0);
  return type == 0 ? make(ConvertLike{true}, {y, node.input(1)}) : convert(y, to_dtype(type));
}

/// Channels come last.
Value integer_convolution(N node, Value x, Value x_zero, Value weights, Value weights_zero) {
  node.ignore("kernel_shape");  // The weights say the same.
  return make(
      Convolution{window_of(node), node.integer("group", 1)},
      {channels_last(centred(x, x_zero)), centred(weights, spread(weights_zero, weights, {0}))});
}

Value qlinear_conv(N node) {
  Value sums =
      integer_convolution(node, node.input(0), node.input(2), node.input(3), node.input(5));
  if (node.optional_input(8)) sums = sums + node.input(8);
  const Value factor = node.input(1) * node.input(4) / node.input(6);
  return channels_first(make(RoundToGrid{}, {as_float(sums) * factor, node.input(7)}));
}

Value qlinear_matmul(N node) {
  const Value sums = integer_product(node.input(0), node.input(2), node.input(3), node.input(5));
  const auto scale = [&](std::size_t index, Index axis) {
    return as_float(spread(node.input(index), sums, {axis}));
  };
  return make(RoundToGrid{}, {as_float(sums) * (scale(1, -2) * scale(4, -1) / scale(6, -2)),
                              spread(node.input(7), sums, {-2})});
}

}  // namespace

Translations quantized_operators() {
  return {
      {"ConvInteger",
       [](N n) {
         return channels_first(integer_convolution(n, n.input(0), n.optional_input(2), n.input(1),
                                                   n.optional_input(3)));
       }},
      {"DequantizeLinear", dequantize},
      {"DynamicQuantizeLinear", dynamic_quantize},
      {"MatMulInteger",
       [](N n) {
         return integer_product(n.input(0), n.optional_input(2), n.input(1), n.optional_input(3));
       }},
      {"QLinearConv", qlinear_conv},
      {"QLinearMatMul", qlinear_matmul},
      {"QuantizeLinear", quantize},
      {"com.microsoft.DequantizeLinear", dequantize},
      {"com.microsoft.QuantizeLinear", quantize},
  };
}

Values dynamic_quantize(NodeReader& node) {
  const Value x = node.input();
  const Value low = minimum(make(ReduceOver{Reducer::min, false}, {x, {}}), 0);
  const Value high = maximum(make(ReduceOver{Reducer::max, false}, {x, {}}), 0);
  const Value scale = where(equal(low, high), 1, (high - low) / 255);
  const Value zero = make(RoundToGrid{}, {-low / scale, zero_of(node, DType::u8)});
  return {make(RoundToGrid{}, {x / scale, zero}), scale, zero};
}

Value integer_product(Value a, Value a_zero, Value b, Value b_zero) {
  return make(Dot{}, {centred(a, spread(a_zero, a, {-2})), centred(b, spread(b_zero, b, {-1}))});
}

}  // namespace bitmill::onnx

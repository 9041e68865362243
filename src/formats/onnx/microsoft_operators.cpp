// The operators that ONNX Runtime's quantizers write. A quantized operand is three inputs in a row:
// its codes, its scale, and an optional zero point.
#include "formats/onnx/operators.h"
#include "ops/normalization.h"
#include "ops/packing.h"
#include "ops/product.h"
#include "ops/quantization.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

Value real(N node, std::size_t first) {
  return as_float(centred(node.input(first), node.optional_input(first + 2))) *
         node.input(first + 1);
}

/// `y` with the scale that input `scale` gives. Without a zero point, it has the type of `codes`.
Value quantized(N node, Value y, std::size_t scale, std::size_t codes = 0) {
  const Value zero =
      node.optional_input(scale + 1) ? node.input(scale + 1) : literal(node.input(codes), 0);
  return make(RoundToGrid{}, {y / node.input(scale), zero});
}

Value plus_optional(Value y, Value bias) { return bias ? y + bias : y; }

template <class F>
Value binary(N node) {
  return quantized(node, function_of<F>(real(node, 0), real(node, 3)), 6);
}

Value concatenate(N node) {
  Values parts;
  for (std::size_t first = 2; parts.empty() || node.optional_input(first); first += 3) {
    parts.push_back(real(node, first));
  }
  return quantized(node, concat(node.integer("axis"), parts), 0, 2);
}

template <bool Global>
Value average_pool(N node) {
  const bool is_last = node.flag("channels_last");
  const Value x = is_last ? real(node, 0) : channels_last(real(node, 0));
  const Value y =
      Global ? channels_last(make(ReduceOver{Reducer::mean, true, 2}, {channels_first(x), {}}))
             : make(pool_of(node, Reducer::mean), {x});
  return quantized(node, is_last ? y : channels_first(y), 3);
}

Value softmax(N node) {
  const SoftmaxAlong op{node.integer("axis", -1), node.integer("opset") < 13};
  return quantized(node, make(op, {real(node, 0)}), 3);
}

Value gemm(N node) {
  const Value sums =
      integer_product(transposed_if(node.flag("transA"), node.input(0)), node.optional_input(2),
                      transposed_if(node.flag("transB"), node.input(3)), node.optional_input(5));
  const Value y = as_float(plus_optional(sums, node.optional_input(6))) *
                  (node.input(1) * node.input(4) * node.real("alpha", 1));
  return node.optional_input(7) ? quantized(node, y, 7) : y;
}

Value dynamic_matmul(N node) {
  const Values x = dynamic_quantize(node);
  const Value sums = integer_product(x[0], x[2], node.input(1), node.optional_input(3));
  return plus_optional(as_float(sums) * (x[1] * node.input(2)), node.optional_input(4));
}

Value matmul_to_float(N node) {
  const Value sums =
      integer_product(node.input(0), node.optional_input(4), node.input(1), node.optional_input(5));
  const Value y = as_float(sums) * (as_float(node.input(2)) * as_float(node.input(3)));
  return plus_optional(as_type_of(y, node.input(2)), node.optional_input(6));
}

/// The weights are [N, blocks, block], packed. Zero points are packed alike, or else are floats.
Value matmul_n_bits(N node) {
  node.ignore("accuracy_level");  // It allows less precision, and never demands it.
  if (node.optional_input(4)) unsupported("group indices are not supported");
  const Index depth = node.integer("K");
  const Index columns = node.integer("N");
  const Index block = node.integer("block_size");
  const Packing packing{node.integer("bits", 4)};
  require(depth > 0 && columns > 0 && block > 0 &&
              (packing.bits == 2 || packing.bits == 4 || packing.bits == 8),
          "K, N, block_size or bits is out of range");
  const Index blocks = ceil_div(depth, block);
  const auto unpacked = [&](Value bytes, Index length) {
    return make(UnpackBits{packing, {columns, round_up(length, 8 / packing.bits)}}, {bytes});
  };
  const Value codes = between(unpacked(node.input(1), Dims{blocks, block}.product()), 1, 0, depth);
  const auto spread = [&](Value numbers) {
    return make(Repeat{1, block, depth}, {as_float(reshaped(numbers, {columns, blocks}))});
  };
  Value zero = node.optional_input(3);
  if (zero && node.known_input(3).dtype() == DType::u8) {
    zero = between(unpacked(zero, blocks), 1, 0, blocks);
  }
  zero = zero ? spread(zero) : scalar(node.graph, static_cast<float>(1 << (packing.bits - 1)));
  const Value weights = (as_float(codes) - zero) * spread(node.input(2));
  const Value y = make(Dot{}, {as_float(node.input()), permuted(weights, {1, 0})});
  return plus_optional(as_type_of(y, node.input()), node.optional_input(5));
}

}  // namespace

Translations microsoft_operators() {
  return {
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul},
      {"com.microsoft.MatMulIntegerToFloat", matmul_to_float},
      {"com.microsoft.MatMulNBits", matmul_n_bits},
      {"com.microsoft.QGemm", gemm},
      {"com.microsoft.QLinearAdd", binary<fn::Add>},
      {"com.microsoft.QLinearAveragePool", average_pool<false>},
      {"com.microsoft.QLinearConcat", concatenate},
      {"com.microsoft.QLinearGlobalAveragePool", average_pool<true>},
      {"com.microsoft.QLinearLeakyRelu",
       [](N n) {
         return quantized(n, function_of<fn::PRelu>(real(n, 0), n.real("alpha", 0.01F)), 3);
       }},
      {"com.microsoft.QLinearMul", binary<fn::Multiply>},
      {"com.microsoft.QLinearSigmoid", [](N n) { return quantized(n, sigmoid(real(n, 0)), 3); }},
      {"com.microsoft.QLinearSoftmax", softmax},
      {"com.microsoft.QLinearWhere",
       [](N n) { return quantized(n, where(n.input(), real(n, 1), real(n, 4)), 7, 1); }},
  };
}

}  // namespace bitmill::onnx

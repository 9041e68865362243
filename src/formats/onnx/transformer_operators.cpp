// ONNX's operators for language models.
#include "formats/onnx/operators.h"
#include "ops/attention.h"
#include "ops/convolution.h"
#include "ops/product.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

Values attention(N node) {
  const Index precision = node.integer("softmax_precision", 1);
  if (to_dtype(precision) == DType::f64) {
    unsupported("attribute softmax_precision={} is not supported", precision);
  }
  const Index scores = node.integer("qk_matmul_output_mode", 0);
  require(scores >= 0 && scores <= 3, "there is no qk_matmul_output_mode {}", scores);
  MultiHeadAttention op{node.integer("q_num_heads", 0),
                        node.integer("kv_num_heads", 0),
                        node.real("scale", 0),
                        node.real("softcap", 0),
                        node.integer("left_window_size", -1),
                        node.integer("right_window_size", -1),
                        static_cast<MultiHeadAttention::Scores>(scores)};
  if (node.flag("is_causal")) op.ahead = 0;
  return node.graph.add(op,
                        {node.input(0), node.input(1), node.input(2), node.optional_input(3),
                         node.optional_input(4), node.optional_input(5), node.optional_input(6)});
}

Values linear_attention(N node) {
  node.ignore("chunk_size");
  node.ignore("update_rule");  // The inputs that are given say the same.
  const Index key_heads = node.integer("kv_num_heads");
  const Index value_heads = node.integer("v_num_heads", 0);
  const Value past = node.optional_input(3);
  const LinearAttention op{node.integer("q_num_heads"), key_heads,
                           value_heads > 0 ? value_heads : key_heads, node.real("scale", 0)};
  const auto wide = [&](std::size_t i) {
    return node.optional_input(i) ? as_float(node.input(i)) : Value();
  };
  const Values results = node.graph.add(op, {as_float(node.input(0)), as_float(node.input(1)),
                                             as_float(node.input(2)), wide(3), wide(4), wide(5)});
  const Value stored = past ? past : node.input();
  return {as_type_of(results[0], node.input()), as_type_of(results[1], stored),
          as_type_of(results[2], stored)};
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

/// A depthwise convolution over the past samples and the new ones.
Values causal_convolution(N node) {
  const Value x = node.input();
  const Value weights = node.input(1);
  const Index dilation = node.integer("dilation", 1);
  Value past = node.optional_input(3);
  if (!past) {
    past = filled(literal(x, 0),
                  concat(0, {extents(x, {0, 1}), (extents(weights, {2}) - 1) * dilation}));
  }
  const Value all = concat(2, {past, x});
  // One more sample keeps the window whole even if there are no new ones.
  Value y = between(make(GroupedConvolution{{.dilations = {dilation}, .before = {0}, .after = {1}}},
                         {channels_last(all), unsqueeze(weights, 1)}),
                    1, 0, -1);
  if (node.optional_input(2)) y = y + node.input(2);
  if (node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}})) {
    y = swish(y);
  }
  return {channels_first(y),
          make(SliceBetween{}, {all, extents(x, {2}), extents(all, {2}), integers(x, {2}), {}})};
}

Value tensor_scatter(N node) {
  const Index axis = node.integer("axis", -2);
  const Value cache = node.input();
  const Value update = node.input(1);
  Value places = positions(update, axis);
  if (node.optional_input(2)) places = places + gather(node.input(2), 0, positions(update, 0));
  if (node.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    places = function_of<fn::FloorMod>(places, extents(cache, {axis}));
  }
  return make(ScatterElements{axis}, {cache, filled(places, shape_of(update)), update});
}

Value grouped_matmul(N node) {
  const Value matrices =
      transposed_if(node.flag("transB"), gather(node.input(1), 0, node.input(2)));
  const Value y = squeeze(make(MatMul{}, {unsqueeze(unsqueeze(node.input(), 1), 1), matrices}), 2);
  return node.optional_input(3) ? y + gather(node.input(3), 0, node.input(2)) : y;
}

}  // namespace

Translations transformer_operators() {
  return {
      {"Attention", attention},
      {"CausalConvWithState", causal_convolution},
      {"GroupedMatMul", grouped_matmul},
      {"LinearAttention", linear_attention},
      {"RotaryEmbedding", rotary_embedding},
      {"TensorScatter", tensor_scatter},
  };
}

}  // namespace bitmill::onnx

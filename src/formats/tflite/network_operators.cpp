// TFLite's layers.
#include "formats/tflite/operators.h"
#include "formats/tflite/quantized.h"
#include "ops/convolution.h"
#include "ops/fixed_point.h"
#include "ops/normalization.h"
#include "ops/product.h"
#include "ops/resize.h"

namespace bitmill::tflite {
namespace {

using N = const Node&;

/// How a quantized layer takes its sums to the result's scale.
enum class Scaling { fixed_point, fixed_point_from_float, rounded_once };

/// Sums of products of two inputs.
struct Layer {
  int activation_field;
  Scaling scaling = Scaling::fixed_point;
  bool is_asymmetric = false;  ///< If it must quantize a float input.
  std::size_t data = 0;
  std::size_t bias = 2;
};

/// Rounds each sample to 8 bits by its own range. Gives whole numbers about zero, and their scale.
std::pair<Value, Value> quantized_on_the_fly(Value x, Index sample_axis, bool is_asymmetric) {
  const auto extreme = [&](Reducer reducer) {
    return make(ReduceOver{reducer, true, sample_axis}, {x, {}});
  };
  const Value low = minimum(extreme(Reducer::min), 0);
  const Value high = maximum(extreme(Reducer::max), 0);
  if (!is_asymmetric) {
    const Value range = where(equal(low, high), 127, maximum(-low, high));
    return {clamp(round_half_away(x * (127 / range)), -127, 127), range / 127};
  }
  const Value step =
      where(equal(low, high), 1, (convert(high, DType::f64) - convert(low, DType::f64)) / 255);
  const Value zero = as_float(round_half_away(-128 - convert(low, DType::f64) / step));
  return {clamp(round_half_away(zero + x * (1 / as_float(step))), -128, 127) - zero,
          as_float(step)};
}

Value scaled(N node, const Layer& layer, Value sums) {
  const bool in_float32 =
      layer.scaling == (node.result().info.dtype == DType::u8 ? Scaling::fixed_point
                                                              : Scaling::fixed_point_from_float);
  std::vector<double> factors;
  for (const float scale : node.declared[1].scales) {
    double product = static_cast<double>(node.declared[layer.data].scale()) * scale;
    if (in_float32) product = static_cast<float>(product);
    factors.push_back(product / node.result().scale());
  }
  return layer.scaling == Scaling::rounded_once ? rescale_once(sums, factors)
                                                : rescale(sums, factors);
}

/// `multiply(x, weights)` with the bias and the activation. Input 1 is the weights, and a sample of
/// `x` is its axes from `sample_axis` on.
Value apply(N node, const Layer& layer, Value x, Index sample_axis,
            const std::function<Value(Value, Value)>& multiply) {
  const Declared& weights = node.declared[1];
  const bool is_hybrid = weights.is_quantized() && !node.result().is_quantized();
  require(weights.is_quantized() || !node.result().is_quantized(), "its weights have no scale");
  if (is_hybrid && weights.info.dtype != DType::i8) {
    unsupported("{} weights in a float layer are not supported", weights.info.dtype);
  }
  Value y;
  if (is_hybrid) {
    const auto [steps, scale] = quantized_on_the_fly(x, sample_axis, layer.is_asymmetric);
    y = multiply(steps, as_float(node.input(1))) *
        (scale * node.graph().constant(Tensor::of({std::ssize(weights.scales)}, weights.scales)));
  } else {
    y = multiply(x, term(node, 1));
  }
  if (node.optional_input(layer.bias)) y = y + node.input(layer.bias);
  if (node.result().is_quantized()) y = scaled(node, layer, y);
  return layer.activation_field < 0 ? bounded(node, y) : activated(node, layer.activation_field, y);
}

Window::Padding padding_of(N node) {
  return node.flag(0) ? Window::Padding::given : Window::Padding::same_upper;
}

/// Padding and strides come first in the options of every windowed operator.
Window window_of(N node) {
  return {.strides = {node.integer(2), node.integer(1)}, .padding = padding_of(node)};
}

template <bool Depthwise>
Value convolution(N node) {
  constexpr int kActivation = Depthwise ? 4 : 3;
  Window window = window_of(node);
  window.dilations = {node.integer(kActivation + 2, 1), node.integer(kActivation + 1, 1)};
  const Shape input = node.declared[0].info.shape.value_or(Shape());
  const Shape filters = node.declared[1].info.shape.value_or(Shape());
  require(input.size() == 4 && filters.size() == 4 && filters[3] > 0,
          "input {} and weights {} must have four axes", input, filters);
  const Layer layer{.activation_field = kActivation,
                    .is_asymmetric = Depthwise || node.declared[1].scales.size() > 1};
  return apply(node, layer, term(node, 0), 1, [&](Value x, Value weights) {
    return make(Convolution{window, Depthwise ? input[3] : input[3] / filters[3]},
                {x, permuted(weights, Depthwise ? Dims{3, 0, 1, 2} : Dims{0, 3, 1, 2})});
  });
}

Value convolution_3d(N node) {
  const Window window{.strides = {node.integer(1), node.integer(3), node.integer(2)},
                      .dilations = {node.integer(5, 1), node.integer(7, 1), node.integer(6, 1)},
                      .padding = padding_of(node)};
  return apply(node, {4}, node.input(), 1, [&](Value x, Value weights) {
    return make(Convolution{window}, {x, permuted(weights, {4, 3, 0, 1, 2})});
  });
}

Value transposed_convolution(N node) {
  return apply(node, {.activation_field = 3, .is_asymmetric = true, .data = 2, .bias = 3},
               term(node, 2), 1, [&](Value x, Value weights) {
                 return make(TransposedConvolution{window_of(node)},
                             {x, permuted(weights, {3, 0, 1, 2}), between(node.input(), 0, 1, 3)});
               });
}

Value fully_connected(N node) {
  if (node.flag(1)) unsupported("shuffled weights are not supported");
  Value rows = term(node, 0);
  if (!node.flag(2)) {
    rows = reshaped_to(rows, concat(0, {integers(rows, {-1}), extents(node.input(1), {1})}));
  }
  return apply(node, {0, Scaling::rounded_once, node.flag(3)}, rows, -1,
               [](Value x, Value weights) {
                 return make(Dot{}, {x, permuted(weights, {1, 0})});
               });
}

Value batch_matmul(N node) {
  return apply(node, {-1, Scaling::fixed_point_from_float, node.flag(2)},
               transposed_if(node.flag(0), term(node, 0)), -1, [&](Value a, Value b) {
                 return make(MatMul{}, {a, transposed_if(node.flag(1), b)});
               });
}

Value over_windows(N node, Reducer reducer, Value x) {
  return make(Pool{reducer, {node.integer(4), node.integer(3)}, window_of(node)}, {x});
}

Value average_pool(N node) {
  if (!node.result().is_quantized()) {
    return activated(node, 5, over_windows(node, Reducer::mean, node.input()));
  }
  // In float32, a mean of up to 2^15 codes is a tie only if the exact one is.
  const Value mean = over_windows(node, Reducer::mean, as_float(node.input()));
  return activated(node, 5, round_half_away(mean) - node.result().zero_point());
}

Value softmax(N node) {
  const float beta = node.real(0);
  if (!node.result().is_quantized()) return make(Softmax{}, {node.input() * beta});
  return bounded(node, make(FixedPointSoftmax{static_cast<double>(beta) * node.declared[0].scale()},
                            {term(node, 0)}));
}

Value l2_normalization(N node) {
  const Value x = node.input();
  return x / maximum(square_root(reduced(Reducer::sum, x * x, integers(x, {-1}))), 1e-6);
}

Value local_response_norm(N node) {
  const Index size = 2 * node.integer(0) + 1;
  return make(
      LocalResponseNorm{size, node.real(2) * static_cast<float>(size), node.real(3), node.real(1)},
      {node.input(), integers(node.input(), {-1})});
}

/// For each output along one axis, its two neighbours in the input, with their weights.
using Neighbours = std::array<std::pair<Value, Value>, 2>;

/// For int8, places and weights are whole 1024ths. For uint8 they are float32.
Neighbours neighbours_of(N node, Index axis, bool is_fixed) {
  const DType dtype = is_fixed ? DType::i64 : DType::f32;
  const Index one = is_fixed ? 1024 : 1;
  const Value from = convert(extents(node.input(), {axis}), dtype);
  const Value to = convert(between(node.input(1), 0, axis - 1, axis), dtype);
  const Value corners = node.flag(2) ? minimum(to - 1, 1) : literal(to, 0);
  const Value step =
      (is_fixed ? (from - corners) * one + (to - corners) / 2 : from - corners) / (to - corners);
  Value places = up_to(to) * step;
  if (node.flag(3)) places = is_fixed ? places + step / 2 - 512 : (up_to(to) + 0.5) * step - 0.5;
  const Value low =
      maximum(make(FloorDivide{true}, {places, literal(to, static_cast<double>(one))}), 0);
  const Value high = is_fixed ? (places + 1023) / one : ceiling(places);
  const Value share =
      make(PlaceAxes{}, {places - low * one, integers(to, {axis}), integers(to, {4})});
  return {{{as_index(minimum(low, from - 1)), one - share},
           {as_index(clamp(high, 0, from - 1)), share}}};
}

Value quantized_bilinear(N node) {
  const bool is_fixed = node.result().info.dtype == DType::i8;
  const Value x = convert(node.input(), is_fixed ? DType::i64 : DType::f32);
  Value sum = literal(x, 0);
  for (const auto& [columns, across] : neighbours_of(node, 2, is_fixed)) {
    for (const auto& [rows, down] : neighbours_of(node, 1, is_fixed)) {
      sum = sum + gather(gather(x, 1, rows), 2, columns) * down * across;
    }
  }
  return convert(is_fixed ? (sum + function_of<fn::Sign>(sum) * (1 << 19)) / (1 << 20) : sum + 0.5,
                 node.result().info.dtype);
}

template <Resize::Filter Filter>
Value resize(N node) {
  constexpr bool kNearest = Filter == Resize::Filter::nearest;
  constexpr int kFirst = kNearest ? 0 : 2;
  if (!kNearest && !is_float(node.result().info.dtype)) return quantized_bilinear(node);
  const Resize op = tensorflow_resize(Filter, node.flag(kFirst), node.flag(kFirst + 1));
  return make(op, {node.input(), {}, node.input(1), integers(node.input(), {1, 2}), {}});
}

}  // namespace

Builtins network_operators() {
  return {
      {"AVERAGE_POOL_2D", 1, average_pool, kQuantizedToo},
      {"BATCH_MATMUL", 126, batch_matmul, kQuantizedToo},
      {"CONV_2D", 3, convolution<false>, kQuantizedToo},
      {"CONV_3D", 132, convolution_3d},
      {"DEPTHWISE_CONV_2D", 4, convolution<true>, kQuantizedToo},
      {"FULLY_CONNECTED", 9, fully_connected, kQuantizedToo},
      {"L2_NORMALIZATION", 11, l2_normalization},
      {"L2_POOL_2D", 12,
       [](N n) {
         return activated(n, 5, square_root(over_windows(n, Reducer::mean, n.input() * n.input())));
       }},
      {"LOCAL_RESPONSE_NORMALIZATION", 13, local_response_norm},
      {"LOG_SOFTMAX", 50, [](N n) { return make(SoftmaxAlong{.log = true}, {n.input()}); }},
      {"MAX_POOL_2D", 17,
       [](N n) { return activated(n, 5, over_windows(n, Reducer::max, term(n, 0))); },
       kQuantizedToo},
      {"RESIZE_BILINEAR", 23, resize<Resize::Filter::linear>, kQuantizedToo},
      {"RESIZE_NEAREST_NEIGHBOR", 97, resize<Resize::Filter::nearest>, kQuantizedToo},
      {"SOFTMAX", 25, softmax, kQuantizedToo},
      {"TRANSPOSE_CONV", 67, transposed_convolution, kQuantizedToo},
  };
}

}  // namespace bitmill::tflite

#include "formats/tflite/operators.h"

#include <cmath>

#include "ops/convolution.h"
#include "ops/fixed_point.h"
#include "ops/formulas.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/product.h"
#include "ops/reduction.h"
#include "ops/resize.h"
#include "ops/shaping.h"

namespace bitmill::tflite {
namespace {

using N = const Node&;

Index option(N node, int field, int fallback = 0) {
  return node.options.number<int>(field, fallback);
}
bool flag(N node, int field) { return node.options.number<std::uint8_t>(field) != 0; }

Value list(N node, int field) {
  const std::vector<int> values = node.options.numbers<int>(field);
  return integers(node.input(), {values.begin(), values.end()});
}

/// Applies the fused activation that `field` names. If the result is quantized, `y` has its zero
/// point added already, and takes its type here.
Value activated(N node, int field, Value y) {
  constexpr float kAll = math::kInfinity;
  constexpr std::array<std::array<float, 2>, 4> kRanges{
      {{-kAll, kAll}, {0, kAll}, {-1, 1}, {0, 6}}};
  const std::size_t code = node.options.number<std::uint8_t>(field);
  if (code >= kRanges.size()) unsupported("fused activation {} is not supported", code);
  const auto [low, high] = kRanges[code];
  if (!node.result.is_quantized()) return code == 0 ? y : clamp(y, low, high);

  const DType dtype = node.result.info.dtype;
  const float least = dtype == DType::i8 ? -128 : 0;
  const auto quantized = [&](float real) {
    return std::clamp(
        std::round(real / node.result.scale()) + static_cast<float>(node.result.zero_point()),
        least, least + 255);
  };
  return convert(clamp(y, quantized(low), quantized(high)), dtype);
}

/// An input as it enters a sum: less its zero point, if the operator is quantized.
Value term(N node, std::size_t index) {
  const Value x = node.input(index);
  if (!node.result.is_quantized()) return x;
  const Declared& declared = node.declared[index];
  if (declared.scales.size() == 1) return convert(x, DType::i32) - declared.zero_point();
  require(declared.is_quantized() && std::ranges::all_of(declared.zero_points, std::logical_not()),
          "input {} needs one scale, or else zero points of 0", index);
  return convert(x, DType::i32);
}

/// How a quantized layer takes its sums to the result's scale.
enum class Scaling { fixed_point, fixed_point_from_float, rounded_once };

Value scaled(N node, Value sums, Scaling scaling) {
  std::vector<double> factors;
  for (const float scale : node.declared[1].scales) {
    double product = static_cast<double>(node.declared[0].scale()) * scale;
    if (scaling == Scaling::fixed_point_from_float) product = static_cast<float>(product);
    factors.push_back(product / node.result.scale());
  }
  if (scaling != Scaling::rounded_once) return rescale(sums, factors);
  const Value factor = sums.graph().constant(Tensor::of({std::ssize(factors)}, factors));
  return convert(round_half_away(convert(sums, DType::f64) * factor), DType::i32);
}

/// Finishes sums of products of inputs 0 and 1, whose bias is input 2.
Value finish_layer(N node, int activation_field, Value sums, Scaling scaling) {
  if (node.declared[1].is_quantized() && !node.result.is_quantized()) {
    unsupported("quantized weights in a float layer are not supported");
  }
  if (node.optional_input(2)) sums = sums + node.input(2);
  if (node.result.is_quantized()) sums = scaled(node, sums, scaling) + node.result.zero_point();
  return activated(node, activation_field, sums);
}

/// Padding and strides come first in the options of every windowed operator.
Window window_of(N node) {
  return {.strides = {option(node, 2), option(node, 1)},
          .padding = flag(node, 0) ? Window::Padding::given : Window::Padding::same_upper};
}

template <bool Depthwise>
Value convolution(N node) {
  constexpr int kActivation = Depthwise ? 4 : 3;
  Window window = window_of(node);
  window.dilations = {option(node, kActivation + 2, 1), option(node, kActivation + 1, 1)};
  const Value weights =
      make(Transpose{Depthwise ? Dims{3, 0, 1, 2} : Dims{0, 3, 1, 2}}, {term(node, 1)});
  const Shape x = node.declared[0].info.shape.value_or(Shape());
  const Shape filters = node.declared[1].info.shape.value_or(Shape());
  require(x.size() == 4 && filters.size() == 4 && filters[3] > 0,
          "input {} and weights {} must have four axes", x, filters);
  const Value sums =
      make(Convolution{window, Depthwise ? x[3] : x[3] / filters[3]}, {term(node, 0), weights});
  const bool is_unsigned = node.result.info.dtype == DType::u8;
  return finish_layer(node, kActivation, sums,
                      is_unsigned ? Scaling::fixed_point_from_float : Scaling::fixed_point);
}

Value fully_connected(N node) {
  if (flag(node, 1)) unsupported("shuffled weights are not supported");
  const Value weights = make(Transpose{{1, 0}}, {term(node, 1)});
  Value x = term(node, 0);
  if (!flag(node, 2)) {
    x = make(ReshapeTo{},
             {x, make(Concat{0}, {integers(x, {-1}), make(ShapeOf{0, 1}, {weights})})});
  }
  return finish_layer(node, 0, make(Dot{}, {x, weights}), Scaling::rounded_once);
}

template <Reducer R>
Value pool(N node) {
  const auto over_windows = [&](Reducer reducer, Value x) {
    return make(Pool{reducer, {option(node, 4), option(node, 3)}, window_of(node)}, {x});
  };
  if (R == Reducer::max || !node.result.is_quantized()) {
    return activated(node, 5, over_windows(R, node.input()));
  }
  const Value x = convert(node.input(), DType::i32);
  const Value sum = over_windows(Reducer::sum, x);
  const Value count =
      over_windows(Reducer::sum, make(BroadcastWith{}, {literal(x, 1), make(ShapeOf{}, {x})}));
  return activated(node, 5, (sum + function_of<fn::Sign>(sum) * (count / 2)) / count);
}

template <class F>
Value arithmetic(N node) {
  return activated(node, 0, make(Elementwise::of<F>(), node.inputs()));
}

/// Quantized terms are brought to a common scale, with 20 bits to spare below it.
Value add(N node) {
  if (!node.result.is_quantized()) return arithmetic<fn::Add>(node);
  constexpr double kSpare = 1 << 20;
  const Value a = term(node, 0) * kSpare;
  const Value b = term(node, 1) * kSpare;
  const double common = 2 * std::max(node.declared[0].scale(), node.declared[1].scale());
  const Value sum = rescale(a, {node.declared[0].scale() / common}) +
                    rescale(b, {node.declared[1].scale() / common});
  return activated(
      node, 0, rescale(sum, {common / (kSpare * node.result.scale())}) + node.result.zero_point());
}

Value softmax(N node) {
  const auto beta = node.options.number<float>(0);
  if (!node.result.is_quantized()) return make(Softmax{}, {node.input() * beta});
  const Value shares = make(FixedPointSoftmax{static_cast<double>(beta) * node.declared[0].scale()},
                            {term(node, 0)});
  const DType dtype = node.result.info.dtype;
  return convert(shares - (dtype == DType::i8 ? 128 : 0), dtype);
}

Value dequantize(N node) {
  const Value x = convert(node.input(), DType::f32);
  return node.declared[0].is_quantized()
             ? (x - node.declared[0].zero_point()) * node.declared[0].scale()
             : x;
}

Value quantize(N node) {
  const Value x = node.input();
  const Declared& from = node.declared[0];
  require(node.result.is_quantized(), "its result has no scale");
  const Value steps =
      from.is_quantized()
          ? rescale(term(node, 0), {static_cast<double>(from.scale()) / node.result.scale()})
          : round_half_away(x / node.result.scale());
  return activated(node, 0, steps + node.result.zero_point());
}

template <Resize::Filter Filter>
Value resize(N node) {
  constexpr bool kNearest = Filter == Resize::Filter::nearest;
  constexpr int kFirst = kNearest ? 0 : 2;
  Resize op{Filter, Resize::Mapping::asymmetric, Resize::Rounding::down};
  if (flag(node, kFirst + 1)) {
    op.mapping = kNearest ? Resize::Mapping::tf_half_pixel : Resize::Mapping::half_pixel;
  }
  if (flag(node, kFirst)) op = {Filter, Resize::Mapping::align_corners, Resize::Rounding::half_up};
  return make(op, {node.input(), {}, node.input(1), integers(node.input(), {1, 2})});
}

Value pad_operator(N node) {
  const Value x = node.input();
  const Value amounts = make(Transpose{{1, 0}}, {node.input(1)});
  return make(
      PadBy{},
      {x, literal(x, node.result.is_quantized() ? node.result.zero_point() : 0), amounts, {}});
}

Value strided_slice(N node) {
  if (flag(node, 5)) unsupported("ends as offsets are not supported");
  const auto mask = [&](int field) {
    Dims bits = Dims::range(0, kMaxRank);
    for (Index& bit : bits) bit = option(node, field) >> bit & 1;
    return bits;
  };
  return make(StridedSlice{mask(0), mask(1), mask(3), mask(4), mask(2)}, node.inputs());
}

Value transpose_operator(N node) {
  if (!node.input(1).constant()) unsupported("a computed order is not supported");
  return make(Transpose{to_dims(node.input(1))}, {node.input()});
}

constexpr bool kQuantizedToo = true;

constexpr Builtin kBuiltins[] = {
    {0, "ADD", add, kQuantizedToo},
    {1, "AVERAGE_POOL_2D", pool<Reducer::mean>, kQuantizedToo},
    {2, "CONCATENATION",
     [](N n) { return activated(n, 1, make(Concat{option(n, 0)}, n.inputs())); }},
    {3, "CONV_2D", convolution<false>, kQuantizedToo},
    {4, "DEPTHWISE_CONV_2D", convolution<true>, kQuantizedToo},
    {6, "DEQUANTIZE", dequantize, kQuantizedToo},
    {42, "DIV", arithmetic<fn::Divide>},
    {9, "FULLY_CONNECTED", fully_connected, kQuantizedToo},
    {117, "HARD_SWISH", [](N n) { return hard_swish(n.input()); }},
    {98, "LEAKY_RELU",
     [](N n) { return function_of<fn::PRelu>(n.input(), n.options.number<float>(0)); }},
    {14, "LOGISTIC", [](N n) { return sigmoid(n.input()); }},
    {17, "MAX_POOL_2D", pool<Reducer::max>, kQuantizedToo},
    {40, "MEAN",
     [](N n) {
       return make(ReduceOver{Reducer::mean, flag(n, 0), kMaxRank}, n.inputs());
     }},
    {18, "MUL", arithmetic<fn::Multiply>},
    {34, "PAD", pad_operator, kQuantizedToo},
    {54, "PRELU", [](N n) { return function_of<fn::PRelu>(n.input(), n.input(1)); }},
    {114, "QUANTIZE", quantize, kQuantizedToo},
    {19, "RELU", [](N n) { return relu(n.input()); }},
    {21, "RELU6", [](N n) { return clamp(n.input(), 0, 6); }},
    {22, "RESHAPE",
     [](N n) {
       return make(ReshapeTo{false}, {n.input(), n.optional_input(1) ? n.input(1) : list(n, 0)});
     },
     kQuantizedToo},
    {23, "RESIZE_BILINEAR", resize<Resize::Filter::linear>},
    {97, "RESIZE_NEAREST_NEIGHBOR", resize<Resize::Filter::nearest>, kQuantizedToo},
    {25, "SOFTMAX", softmax, kQuantizedToo},
    {43, "SQUEEZE",
     [](N n) {
       return make(Squeeze{}, {n.input(), list(n, 0)});
     },
     kQuantizedToo},
    {45, "STRIDED_SLICE", strided_slice, kQuantizedToo},
    {41, "SUB", arithmetic<fn::Subtract>},
    {28, "TANH", [](N n) { return hyperbolic_tangent(n.input()); }},
    {39, "TRANSPOSE", transpose_operator, kQuantizedToo},
};

}  // namespace

float Declared::scale() const {
  if (scales.size() != 1) {
    unsupported("{} scales on tensor '{}' are not supported", scales.size(), info.name);
  }
  require(std::isnormal(scales[0]) && scales[0] > 0, "tensor '{}' has the scale {}", info.name,
          scales[0]);
  return scales[0];
}

Index Declared::zero_point() const {
  if (zero_points.size() != 1) {
    unsupported("{} zero points on tensor '{}' are not supported", zero_points.size(), info.name);
  }
  return zero_points[0];
}

std::span<const Builtin> builtins() { return kBuiltins; }

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const Builtin& builtin : kBuiltins) names.emplace_back(builtin.name);
  return names;
}

}  // namespace bitmill::tflite

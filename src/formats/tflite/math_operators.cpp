// TFLite's elementwise operators and reductions.
#include <numeric>
#include "formats/tflite/operators.h"
#include "formats/tflite/quantized.h"
#include "ops/fixed_point.h"
#include "ops/fourier.h"
#include "ops/packing.h"

namespace bitmill::tflite {
namespace {

using N = const Node&;

double scale_of(N node, std::size_t index) { return node.declared[index].scale(); }

/// From the scale of input 0 to the result's. LiteRT divides the two in float32.
Value requantized(N node, Value terms, float factor = 1) {
  return node.result().is_quantized()
             ? rescale(terms, {node.declared[0].scale() * factor / node.result().scale()})
             : terms;
}

/// Quantized terms are brought to a common scale, with some bits to spare below it. `combine` is of
/// the given degree in them.
Value at_common_scale(N node, int spare_bits, int degree, auto&& combine) {
  if (!node.result().is_quantized()) return combine(node.input(0), node.input(1));
  const double spare = 1 << spare_bits;
  const double common = 2 * std::max(scale_of(node, 0), scale_of(node, 1));
  const auto aligned = [&](std::size_t i) {
    return rescale(term(node, i) * spare, {scale_of(node, i) / common});
  };
  const double step = common / spare;
  return rescale(combine(aligned(0), aligned(1)),
                 {(degree == 2 ? step * step : step) / node.result().scale()});
}

template <class F>
Value sum(N node) {
  return activated(node, 0, at_common_scale(node, 20, 1, function_of<F>));
}

Value squared_difference(N node) {
  return bounded(node,
                 at_common_scale(node, 7, 2, [](Value a, Value b) { return (a - b) * (a - b); }));
}

Value multiply(N node) {
  const Value product = term(node, 0) * term(node, 1);
  return activated(node, 0,
                   node.result().is_quantized()
                       ? requantized(node, product, node.declared[1].scale())
                       : product);
}

Value add_all(N node) {
  const Values terms = node.inputs();
  return std::accumulate(terms.begin() + 1, terms.end(), terms[0], function_of<fn::Add>);
}

template <int Low, int High>
Value ramp(N node) {
  return bounded(node, requantized(node, term(node, 0)), Low, High < Low ? math::kInfinity : High);
}

Value leaky_relu(N node) {
  if (!node.result().is_quantized()) return function_of<fn::PRelu>(node.input(), node.real(0));
  const Value x = all_terms(node);
  return look_up(node, bounded(node, where(less(x, 0), requantized(node, x, node.real(0)),
                                           requantized(node, x))));
}

Value prelu(N node) {
  if (!node.result().is_quantized()) return function_of<fn::PRelu>(node.input(), node.input(1));
  const Value x = term(node, 0);
  return bounded(node,
                 where(less(x, 0), requantized(node, x * term(node, 1), node.declared[1].scale()),
                       requantized(node, x)));
}

Value hard_swish_operator(N node) {
  if (!node.result().is_quantized()) return hard_swish(node.input());
  std::vector<Index> table = to_integers(all_terms(node));
  for (Index& x : table) {
    x = fixed_point_hard_swish(x, node.declared[0].scale(), node.result().scale());
  }
  return look_up(node, bounded(node, integers(node.input(), table)));
}

template <class F>
Value table_of(N node) {
  return tabulated(node, function_of<F>);
}

Value quantize(N node) {
  require(node.result().is_quantized(), "its result has no scale");
  return bounded(node, node.declared[0].is_quantized()
                           ? rescale(term(node, 0), {scale_of(node, 0) / node.result().scale()})
                           : round_half_away(node.input() / node.result().scale()));
}

template <Reducer R>
Value reduction(N node) {
  if (!node.result().is_quantized() || R == Reducer::max || R == Reducer::min) {
    return reduced(R, node.input(), node.input(1), node.flag(0));
  }
  const Value sums = reduced(Reducer::sum, term(node, 0), node.input(1), node.flag(0));
  const double factor = scale_of(node, 0) / node.result().scale();
  return bounded(node, R == Reducer::sum ? rescale(sums, {factor})
                                         : make(FixedPointMean{factor}, {sums, node.input()}));
}

template <bool Largest>
Value arg_extreme(N node) {
  const Index axis = node.known_integer(1);
  return convert(squeeze(make(ArgExtreme{axis, Largest}, {node.input()}), axis),
                 node.result().info.dtype);
}

Value parts_of(N node) { return make(BitCast{DType::f32}, {node.input()}); }

Value real_fourier(N node) {
  const Value spectrum =
      make(Fourier{false, true},
           {unsqueeze(node.input(), -1), integers(node.input(), {-2, -1}), node.input(1)});
  return make(BitCast{DType::u64}, {spectrum});
}

Value magnitude(N node) {
  const Value parts = parts_of(node);
  return square_root(reduced(Reducer::sum, parts * parts, integers(parts, {-1}), false));
}

}  // namespace

Builtins math_operators() {
  return {
      {"ABS", 101, [](N n) { return bounded(n, requantized(n, absolute(term(n, 0)))); },
       kQuantizedToo},
      {"ADD", 0, sum<fn::Add>, kQuantizedToo},
      {"ADD_N", 106, add_all},
      {"ARG_MAX", 56, arg_extreme<true>, kQuantizedToo},
      {"ARG_MIN", 79, arg_extreme<false>, kQuantizedToo},
      {"CEIL", 104, [](N n) { return ceiling(n.input()); }},
      {"COMPLEX_ABS", 135, magnitude},
      {"COS", 108, function<fn::Cos>},
      {"CUMSUM", 128,
       [](N n) {
         return make(Accumulate{Reducer::sum, n.flag(0), n.flag(1)},
                     {n.input(), as_index(n.input(1))});
       }},
      {"DEQUANTIZE", 6, [](N n) { return dequantized(n, 0); }, kQuantizedToo},
      {"DIV", 42, [](N n) { return activated(n, 0, function<fn::Divide>(n)); }},
      {"ELU", 111,
       [](N n) { return tabulated(n, [](Value x) { return function_of<fn::Elu>(x, 1); }); },
       kQuantizedToo},
      {"EQUAL", 71, function<fn::Equal>},
      {"EXP", 47, table_of<fn::Exp>, kQuantizedToo},
      {"FLOOR", 8, function<fn::Floor>},
      {"FLOOR_DIV", 90, [](N n) { return make(FloorDivide{true}, n.inputs()); }},
      {"FLOOR_MOD", 95, function<fn::FloorMod>},
      {"GELU", 150, [](N n) { return n.flag(0) ? tabulated(n, tanh_gelu) : table_of<fn::Gelu>(n); },
       kQuantizedToo},
      {"GREATER", 61, swapped<fn::Less>},
      {"GREATER_EQUAL", 62, swapped<fn::LessEqual>},
      {"HARD_SWISH", 117, hard_swish_operator, kQuantizedToo},
      {"IMAG", 133, [](N n) { return squeeze(between(parts_of(n), -1, 1), -1); }},
      {"LEAKY_RELU", 98, leaky_relu, kQuantizedToo},
      {"LESS", 58, function<fn::Less>},
      {"LESS_EQUAL", 63, function<fn::LessEqual>},
      {"LOG", 73, table_of<fn::Log>, kQuantizedToo},
      {"LOGICAL_AND", 86, function<fn::And>},
      {"LOGICAL_NOT", 87, function<fn::Not>},
      {"LOGICAL_OR", 84, function<fn::Or>},
      {"LOGISTIC", 14, table_of<fn::Sigmoid>, kQuantizedToo},
      {"MAXIMUM", 55, function<fn::Maximum>, kQuantizedToo},
      {"MEAN", 40, reduction<Reducer::mean>, kQuantizedToo},
      {"MINIMUM", 57, function<fn::Minimum>, kQuantizedToo},
      {"MUL", 18, multiply, kQuantizedToo},
      {"NEG", 59, function<fn::Negative>},
      {"NOT_EQUAL", 72, [](N n) { return logical_not(function<fn::Equal>(n)); }},
      {"POW", 78, function<fn::Power>},
      {"PRELU", 54, prelu, kQuantizedToo},
      {"QUANTIZE", 114, quantize, kQuantizedToo},
      {"REAL", 134, [](N n) { return squeeze(between(parts_of(n), -1, 0, 1), -1); }},
      {"REDUCE_ALL", 140, reduction<Reducer::min>},
      {"REDUCE_ANY", 91, reduction<Reducer::max>},
      {"REDUCE_MAX", 82, reduction<Reducer::max>, kQuantizedToo},
      {"REDUCE_MIN", 89, reduction<Reducer::min>, kQuantizedToo},
      {"REDUCE_PROD", 81, reduction<Reducer::product>},
      {"RELU", 19, ramp<0, -1>, kQuantizedToo},
      {"RELU6", 21, ramp<0, 6>, kQuantizedToo},
      {"RELU_0_TO_1", 152, ramp<0, 1>, kQuantizedToo},
      {"RELU_N1_TO_1", 20, ramp<-1, 1>, kQuantizedToo},
      {"RFFT2D", 131, real_fourier},
      {"ROUND", 116, function<fn::Round>},
      {"RSQRT", 76, [](N n) { return tabulated(n, [](Value x) { return 1 / square_root(x); }); },
       kQuantizedToo},
      {"SIGN", 158, function<fn::Sign>},
      {"SIN", 66, function<fn::Sin>},
      {"SQRT", 75, function<fn::Sqrt>},
      {"SQUARE", 92, [](N n) { return n.input() * n.input(); }},
      {"SQUARED_DIFFERENCE", 99, squared_difference, kQuantizedToo},
      {"SUB", 41, sum<fn::Subtract>, kQuantizedToo},
      {"SUM", 74, reduction<Reducer::sum>, kQuantizedToo},
      {"TANH", 28, table_of<fn::Tanh>, kQuantizedToo},
  };
}

}  // namespace bitmill::tflite

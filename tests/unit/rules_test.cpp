// Every rule on a graph where it must fire, and for each precondition on one where it must not.
// Either way, the plain evaluator must give the same results before and after.
#include <gtest/gtest.h>

#include <numbers>
#include <random>

#include "ops/codes.h"
#include "ops/convolution.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/product.h"
#include "ops/quantization.h"
#include "ops/reduction.h"
#include "ops/resize.h"
#include "ops/shaping.h"
#include "plan/builder.h"
#include "plan/executor.h"
#include "rewrite/rewrite.h"

namespace bitmill {
namespace {

Tensor noise(const Shape& shape) {
  static std::mt19937 random(1);
  Tensor tensor({DType::f32, shape});
  for (float& value : tensor.values<float>()) value = std::normal_distribution<float>()(random);
  return tensor;
}

Value weights(Value beside, const Shape& shape) { return beside.graph().constant(noise(shape)); }
Value ones(Value beside, const Shape& shape) { return broadcast(literal(beside, 1), shape); }
Value convolve(Value x, Index size = 2, Index filters = 6) {
  return make(Convolution{}, {x, weights(x, {filters, x.shape().back(), size, size})});
}
Value linear(Value x) { return make(MatMul{}, {x, weights(x, {x.shape().back(), 6})}); }
Value turned(Value x) { return transpose(x, {0, 3, 1, 2}); }
Value mean(Value x, const Dims& axes = {-1}) { return reduce(Reducer::mean, x, axes); }
Value sum(Value x, const Dims& axes = {-1}) { return reduce(Reducer::sum, x, axes); }
Value top(Value x, const Dims& axes = {-1}) { return reduce(Reducer::max, x, axes); }
Value scores(Value x) { return make(MatMul{}, {x, transpose(x, {0, 1, 3, 2})}); }
Value attend(Value scores, Value x) { return make(MatMul{}, {make(Softmax{}, {scores}), x}); }
Value pad_by(Value x, const Dims& amounts, double fill) {
  return pad(x, amounts, amounts, literal(x, fill));
}
Value framed(Value x, double fill) { return pad_by(x, {0, 1, 2, 0}, fill); }
Value pool(Reducer reducer, Value x, const Window& window = {}, bool count_padding = false) {
  return make(Pool{reducer, {2, 3}, window, count_padding}, {x});
}
Value through(Value x, std::initializer_list<DType> dtypes) {
  for (const DType dtype : dtypes) x = convert(x, dtype);
  return x;
}
Value whole(Value x) { return convert(x * 200, DType::i16); }
Value positive(Value x) { return less(0, x); }
Value cubic(Value x, double weight) {
  return 0.5 * x * (1 + hyperbolic_tangent(0.7978845608 * (x + weight * power(x, 3))));
}
Value normalized(Value y, const Dims& axes = {-1}) {
  return y / square_root(mean(y * y, axes) + 0.1);
}
Value by_moments(Value x, const Dims& axes, Value centre) {
  const Value factor =
      1 / square_root(mean((x - centre) * (x - centre), axes) + 0.1) * weights(x, {5});
  return x * factor + (weights(x, {5}) - centre * factor);
}
Value shares(Value x, const Dims& top_axes, const Dims& sum_axes) {
  const Value e = exponential(x - top(x, top_axes));
  return e / sum(e, sum_axes);
}
Value in_rows(Value x, const Shape& shape = {2, 2, 36}) {
  return reshape(turned(linear(x)), shape);
}
Value instance_norm(Value rows, Index groups = 0) {
  return make(GroupNorm{groups}, {transpose(rows, {0, 2, 1})});
}
Value gated(Value x, const Dims& axes = {1, 2}) { return x * sigmoid(mean(x, axes)); }
Value shuffled(Value x, const Dims& order = {0, 1, 2, 4, 3}) {
  return reshape(transpose(reshape(linear(x), {2, 3, 4, 2, 3}), order), {2, 3, 4, 6});
}
Value doubled(Value x) {
  return make(Resize{Resize::Filter::linear},
              {x, {}, integers(x, {2 * x.shape()[2]}), integers(x, {2}), {}});
}
Value joined(Value a, Value b) { return make(Concat{-1}, {a, b}); }
/// `use(y)`, where something else reads `y` as well.
Value with_other_reader(Value y, Value (*use)(Value)) {
  return use(y) + top(y, Dims::range(0, y.rank()));
}

Value codes_of(Value x, double zero = 128) { return to_code(x * 32, zero); }
Value real(Value codes, double zero = 128) {
  return convert(centred(codes, literal(codes, zero)), DType::f32) * 0.03125;
}
Value rounded(Value x) { return real(codes_of(x)); }
Value byte_weights(Value beside, const Shape& shape) {
  return convert(convert(weights(beside, shape) * 30, DType::i8), DType::f32) * 0.0078125;
}
Value byte_convolve(Value x) {
  return make(Convolution{}, {x, byte_weights(x, {6, x.shape().back(), 2, 2})});
}
Value byte_linear(Value x) { return make(MatMul{}, {x, byte_weights(x, {5, 6})}); }
Value few(Value x) { return to_code(clamp(x, 0, 3), 0); }
Value flip(Value codes) { return make(FlipSign{}, {codes}); }
Value rows_at(Value table, Value x, Index axis) {
  return make(Gather{axis}, {table, convert(positive(x), DType::i32)});
}

constexpr double kInfinity = math::kInfinity;
const Window kPadded{.before = {1, 0}, .after = {0, 1}};

/// Builds a result from an input shaped [2, 3, 4, 5].
struct Example {
  std::string_view rule;
  Value (*build)(Value x);
};

// clang-format off
const Example kFiring[] = {
    {"merge-equal-nodes", [](Value x) { return sigmoid(x) + sigmoid(x); }},
    {"merge-equal-nodes", [](Value x) { return (x + mean(x)) * (mean(x) + x); }},
    {"merge-sibling-products", [](Value x) { return joined(linear(x), linear(x)); }},
    {"merge-sibling-products", [](Value x) {
       return joined(linear(x) + weights(x, {6}), linear(x) + weights(x, {1, 6})); }},
    {"uniform-constant-as-scalar", [](Value x) { return x + ones(x, {4, 1}); }},
    {"drop-times-one", [](Value x) { return 1 * x; }},
    {"drop-divide-by-one", [](Value x) { return x / 1; }},
    {"square", [](Value x) { return power(x, 2); }},
    {"cube", [](Value x) { return power(x, 3); }},
    {"square-root", [](Value x) { return power(absolute(x), 0.5); }},
    {"inverse-square-root", [](Value x) { return power(absolute(x), -0.5); }},
    {"reciprocal", [](Value x) { return power(x, -1); }},
    {"maximum-as-clamp", [](Value x) { return maximum(0.5, x); }},
    {"minimum-as-clamp", [](Value x) { return minimum(whole(x), 7); }},
    {"merge-clamps", [](Value x) { return minimum(maximum(x, -1), 0.5); }},
    {"merge-clamps", [](Value x) { return clamp(clamp(x, 1, 2), -3, -2); }},
    {"merge-conversions", [](Value x) { return through(x, {DType::f64, DType::f32}); }},
    {"merge-conversions", [](Value x) {
       return through(x, {DType::f16, DType::f32, DType::f16, DType::boolean}); }},
    {"merge-conversions", [](Value x) { return through(whole(x), {DType::i32, DType::i8}); }},
    {"sum-as-mean", [](Value x) { return sum(x, {1, 3}) / 15; }},
    {"gather-one-as-slice", [](Value x) { return make(Gather{2}, {x, integers(x, {-1})}); }},
    {"nan-to-zero", [](Value x) {
       return [](Value y) { return where(is_nan(y), 0, y); }(logarithm(x)); }},
    {"select-as-blend", [](Value x) { return where(positive(x), logarithm(x), mean(x)); }},
    {"less-as-mask", [](Value x) { return less(logarithm(x), 0.3); }},
    {"less-equal-as-mask", [](Value x) {
       return less_equal(function_of<fn::Floor>(logarithm(x)), 0); }},
    {"equal-as-mask", [](Value x) { return equal(x, top(x)); }},
    {"not-as-mask", [](Value x) { return logical_not(positive(logarithm(x))); }},
    {"and-as-mask", [](Value x) { return function_of<fn::And>(positive(x), less(x, 1)); }},
    {"or-as-mask", [](Value x) { return function_of<fn::Or>(positive(x), less(x, 1)); }},
    {"swish", [](Value x) { return sigmoid(x) * x; }},
    {"gelu", [](Value x) { return 0.5 * x * (1 + error_function(x / std::numbers::sqrt2)); }},
    {"tanh-gelu", [](Value x) { return cubic(x, 0.044715); }},
    {"hard-swish", [](Value x) { return x * clamp(x + 3, 0, 6) / 6; }},
    {"hard-swish", [](Value x) { return x * (minimum(maximum(x + 3, 0), 6) * (1.0 / 6)); }},
    {"normalize", [](Value x) { return x * power(mean(x * x) + 0.1, -0.5); }},
    {"normalize", [](Value x) { return normalized(x - mean(x, {2, 3}), {2, 3}); }},
    {"normalize-by-moments", [](Value x) { return by_moments(x, {3}, mean(x)); }},
    {"softmax", [](Value x) { return shares(x, {2, 3}, {2, 3}); }},
    {"group-norm", [](Value x) { return [](Value y) { return normalized(y - mean(y)); }(in_rows(x)); }},
    {"group-norm-from-instance-norm", [](Value x) { return instance_norm(in_rows(x)); }},
    {"group-norm-as-reductions", [](Value x) { return make(GroupNorm{2}, {linear(x)}); }},
    {"attention", [](Value x) { return attend(weights(x, {4}) + scores(x) / 3, x); }},
    {"attention", [](Value x) {
       return attend(where(positive(weights(x, {4, 4})), scores(x) * 0.3, -1e4) + weights(x, {4}), x); }},
    {"attention", [](Value x) { return attend(where(positive(mean(x)), -9, scores(x)), x); }},
    {"scale-into-weights", [](Value x) { return weights(x, {6}) * convolve(x); }},
    {"scale-into-weights", [](Value x) { return linear(x) * 3; }},
    {"scale-before-bias", [](Value x) { return (convolve(x) + weights(x, {6})) * 3; }},
    {"merge-biases", [](Value x) { return convolve(x) + weights(x, {6}) + weights(x, {1, 6}); }},
    {"pad-into-convolution", [](Value x) { return convolve(framed(x, 0)); }},
    {"pad-into-convolution", [](Value x) {
       return make(Convolution{kPadded, 5}, {framed(x, 0), weights(x, {5, 1, 2, 2})}); }},
    {"pad-into-convolution", [](Value x) {
       return make(Convolution{{.strides = {2, 2}, .padding = Window::Padding::same_lower}}, {framed(x, 0), weights(x, {2, 5, 2, 3})}); }},
    {"pad-into-convolution", [](Value x) {
       return make(Convolution{}, {convert(framed(whole(x), 7), DType::i32) - 7, convert(weights(x, {2, 5, 2, 2}) * 9, DType::i32)}); }},
    {"pad-into-pool", [](Value x) { return pool(Reducer::max, framed(x, -kInfinity), kPadded); }},
    {"pad-into-pool", [](Value x) { return pool(Reducer::max, framed(whole(x), -32768)); }},
    {"pad-into-pool", [](Value x) {
       return pool(Reducer::mean, framed(x, 0), {.strides = {2, 2}, .round_up = true}); }},
    {"pad-into-pool", [](Value x) { return pool(Reducer::mean, framed(x, 0), kPadded, true); }},
    {"squeeze-excite", [](Value x) { return convolve(gated(x), 1, 3); }},
    {"squeeze-excite", [](Value x) { return convolve(gated(x, {0, 1, 2}), 1, 3); }},
    {"channel-shuffle", [](Value x) { return convolve(shuffled(x)); }},
    {"merge-reshapes", [](Value x) { return reshape(reshape(x, {6, 20}), {120}); }},
    {"merge-transposes", [](Value x) { return transpose(turned(x), {1, 0, 3, 2}); }},
    {"merge-transposes", [](Value x) { return transpose(turned(x), {0, 2, 3, 1}); }},
    {"transpose-as-reshape", [](Value x) { return turned(mean(x)); }},
    {"drop-lone-concat", [](Value x) { return make(Concat{1}, {x}); }},
    {"sink-broadcast-past-pointwise", [](Value x) { return x + broadcast(mean(x), x.shape()); }},
    {"sink-broadcast-past-pointwise", [](Value x) {
       return sigmoid(broadcast(mean(x), x.shape())); }},
    {"sink-pad-past-pointwise", [](Value x) { return 3 - sigmoid(framed(x, 2)); }},
    {"sink-reshape-past-pointwise", [](Value x) {
       return reshape(x, {6, 20}) + weights(x, {6, 1}); }},
    {"sink-transpose-past-pointwise", [](Value x) { return turned(x) - weights(x, {5, 1, 4}); }},
    {"sink-transpose-past-concat", [](Value x) {
       return make(Concat{1}, {turned(x), turned(-x)}); }},
    {"sink-transpose-past-reshape", [](Value x) { return reshape(turned(x), {2, 5, 12}); }},
    {"sink-transpose-past-reduce", [](Value x) { return sum(turned(x), {1, 2}); }},
    {"sink-transpose-past-slice", [](Value x) { return slice(turned(x), 1, 4, 2, -3); }},
    {"sink-transpose-past-pad", [](Value x) { return pad_by(turned(x), {0, 1, 2, 3}, 7); }},
    {"sink-transpose-past-gather", [](Value x) {
       return make(Gather{1}, {turned(x), integers(x, {4, 0})}); }},
    {"sink-transpose-past-resample", [](Value x) { return doubled(turned(x)); }},
    {"integer-convolution", [](Value x) { return byte_convolve(rounded(x)); }},
    {"integer-convolution", [](Value x) {
       return byte_convolve(convert(codes_of(x), DType::f32) * 0.03125 - 4); }},
    {"integer-convolution", [](Value x) {
       return byte_convolve(framed(joined(rounded(x), rounded(-x)), 0)); }},
    {"integer-convolution-by-parts", [](Value x) {
       return byte_convolve(joined(rounded(x), rounded(-x) * 2)); }},
    {"integer-product", [](Value x) { return byte_linear(rounded(x)); }},
    {"integer-product", [](Value x) { return scores(rounded(x)); }},
    {"integer-bias", [](Value x) { return byte_linear(rounded(x)) + 0.25; }},
    {"integer-reduction", [](Value x) { return mean(rounded(x), {1, 2}); }},
    {"integer-pool", [](Value x) { return pool(Reducer::mean, rounded(x), kPadded, true); }},
    {"compressed-product", [](Value x) { return byte_linear(x); }},
    {"compressed-gather", [](Value x) {
       return rows_at(byte_weights(x, {2, 3}) * weights(x, {2, 1}), x, 0); }},
    {"cancel-sign-flips", [](Value x) { return flip(flip(codes_of(x))); }},
    {"clamp-unsigned", [](Value x) { return clamp(flip(codes_of(x)), -2, 1); }},
    {"thresholds", [](Value x) { return few(byte_convolve(rounded(x)) * weights(x, {6}) + 1); }},
    {"thresholds", [](Value x) { return few(byte_linear(rounded(x)) * 0 + weights(x, {6})); }},
    {"sink-sign-flip", [](Value x) { return pool(Reducer::max, framed(flip(codes_of(x)), -3)); }},
    {"tabulate", [](Value x) { return codes_of(swish(rounded(x))); }},
    {"tabulate", [](Value x) { return codes_of(rounded(x)); }},
    {"pick-codes", [](Value x) { return pool(Reducer::max, sigmoid(rounded(x))); }},
    {"pick-codes", [](Value x) { return slice(-rounded(x), 1, 1, 2); }},
    {"quantize-early", [](Value x) { return codes_of(joined(x, sigmoid(x))); }},
    {"quantize-early", [](Value x) {
       return codes_of(pool(Reducer::max, x) * absolute(weights(x, {5}))); }},
    {"drop-clamp-before-quantize", [](Value x) { return to_code(clamp(x * 99, 0, kInfinity), 0); }},
    {"fold-requantization", [](Value x) {
       return to_code(clamp(byte_linear(rounded(x)) + 0.1, 0, 6) / 0.0625, 3); }},
    {"fold-requantization", [](Value x) { return codes_of(rounded(x) - 1 + rounded(sigmoid(x))); }},
    {"fold-requantization", [](Value x) { return codes_of(rounded(x) * rounded(mean(x))); }},
};

const Example kHeldBack[] = {
    {"merge-equal-nodes", [](Value x) { return sigmoid(x) + sigmoid(-x); }},
    {"merge-equal-nodes", [](Value x) { return (x - mean(x)) * top(x - top(x)); }},
    {"merge-sibling-products", [](Value x) { return joined(linear(x), linear(-x)); }},
    {"merge-sibling-products", [](Value x) {
       return joined(linear(x), linear(x) + weights(x, {6})); }},
    {"merge-sibling-products", [](Value x) { return sigmoid(linear(x)) * linear(x); }},
    {"merge-sibling-products", [](Value x) { return joined(linear(x), scores(x)); }},
    {"uniform-constant-as-scalar", [](Value x) { return x + weights(x, {4, 1}); }},
    {"uniform-constant-as-scalar", [](Value x) { return x + ones(x, {5}); }},
    {"uniform-constant-as-scalar", [](Value x) { return mean(x) + ones(x, {4, 7}); }},
    {"drop-times-one", [](Value x) { return x * 1.0001; }},
    {"drop-times-one", [](Value x) { return x * ones(x, {1, 1, 1, 1, 1}); }},
    {"drop-divide-by-one", [](Value x) { return 1 / x; }},
    {"square", [](Value x) { return power(2, x); }},
    {"cube", [](Value x) { return power(x, -3); }},
    {"square-root", [](Value x) { return power(absolute(x), 0.6); }},
    {"inverse-square-root", [](Value x) { return power(absolute(x), -1.5); }},
    {"reciprocal", [](Value x) { return power(whole(x), -1); }},
    {"maximum-as-clamp", [](Value x) { return maximum(x, math::kNaN); }},
    {"maximum-as-clamp", [](Value x) { return maximum(x, weights(x, {5})); }},
    {"minimum-as-clamp", [](Value x) { return minimum(x, math::kNaN); }},
    {"minimum-as-clamp", [](Value x) { return minimum(x, mean(x)); }},
    {"merge-clamps", [](Value x) { return clamp(clamp(x, math::kNaN, 2), -1, 1); }},
    {"merge-clamps", [](Value x) {
       return with_other_reader(clamp(x, 0, 2), [](Value y) { return clamp(y, -1, 1); }); }},
    {"merge-conversions", [](Value x) { return -through(x, {DType::f16, DType::f32}); }},
    {"merge-conversions", [](Value x) { return -through(whole(x), {DType::f32, DType::i8}); }},
    {"merge-conversions", [](Value x) { return -through(whole(x), {DType::u32, DType::i64}); }},
    {"merge-conversions", [](Value x) { return -through(whole(x), {DType::f16, DType::i16}); }},
    {"sum-as-mean", [](Value x) { return sum(x) / 4; }},
    {"sum-as-mean", [](Value x) { return top(x) / 5; }},
    {"sum-as-mean", [](Value x) {
       return with_other_reader(sum(x), [](Value y) { return y / 5; }); }},
    {"gather-one-as-slice", [](Value x) { return make(Gather{2}, {x, integers(x, {1, 0})}); }},
    {"nan-to-zero", [](Value x) { return where(is_nan(logarithm(x)), 0, x); }},
    {"select-as-blend", [](Value x) { return where(positive(x), whole(x), 3); }},
    {"less-as-mask", [](Value x) { return less(whole(x), 3); }},
    {"less-equal-as-mask", [](Value x) { return less_equal(whole(x), 3); }},
    {"equal-as-mask", [](Value x) { return equal(whole(x), 3); }},
    {"not-as-mask", [](Value x) { return -convert(logical_not(positive(x)), DType::f64); }},
    {"and-as-mask", [](Value x) {
       return -convert(function_of<fn::And>(positive(x), less(x, 1)), DType::f64); }},
    {"or-as-mask", [](Value x) {
       return -convert(function_of<fn::Or>(positive(x), less(x, 1)), DType::f64); }},
    {"swish", [](Value x) { return x * sigmoid(-x); }},
    {"gelu", [](Value x) { return 0.5 * x * (1 + error_function(x / 1.41)); }},
    {"tanh-gelu", [](Value x) { return cubic(x, 0.05); }},
    {"hard-swish", [](Value x) { return x * clamp(x + 3, 0, 5) / 6; }},
    {"normalize", [](Value x) { return normalized(x, {1}); }},
    {"normalize", [](Value x) { return normalized(x, {1, 3}); }},
    {"normalize", [](Value x) { return x / square_root(sum(x * x) + 1); }},
    {"normalize", [](Value x) {
       return x / square_root(mean(x * x) + absolute(weights(x, {4, 1}))); }},
    {"normalize", [](Value x) { return normalized(convert(x, DType::f64)); }},
    {"normalize-by-moments", [](Value x) { return by_moments(x, {3}, mean(x, {2})); }},
    {"normalize-by-moments", [](Value x) { return by_moments(x, {3}, top(x)); }},
    {"softmax", [](Value x) { return shares(x, {3}, {2, 3}); }},
    {"softmax", [](Value x) { return shares(x, {1}, {1}); }},
    {"group-norm", [](Value x) { return normalized(in_rows(x)); }},
    {"group-norm", [](Value x) { return make(Normalize{}, {in_rows(x, {2, 4, 18})}); }},
    {"group-norm", [](Value x) { return make(Normalize{}, {in_rows(x, {1, 2, 72})}); }},
    {"group-norm", [](Value x) {
       return make(Normalize{}, {reshape(transpose(linear(x), {0, 3, 2, 1}), {2, 2, 36})}); }},
    {"group-norm-from-instance-norm", [](Value x) { return instance_norm(in_rows(x), 1); }},
    {"group-norm-from-instance-norm", [](Value x) {
       return instance_norm(in_rows(x, {2, 4, 18})); }},
    {"group-norm-from-instance-norm", [](Value x) {
       return make(GroupNorm{}, {transpose(in_rows(x), {1, 2, 0})}); }},
    {"group-norm-as-reductions", [](Value x) { return make(Normalize{}, {x}); }},
    {"attention", [](Value x) { return attend(scores(x) + weights(x, {2, 1, 1, 4, 4}), x); }},
    {"attention", [](Value x) { return attend(scores(x) * weights(x, {4}), x); }},
    {"attention", [](Value x) {
       return with_other_reader(make(Softmax{}, {scores(x)}), [](Value y) { return linear(y); }); }},
    {"scale-into-weights", [](Value x) { return convolve(x) * weights(x, {3, 1}); }},
    {"scale-into-weights", [](Value x) { return convolve(x, 2, 1) * weights(x, {6}); }},
    {"scale-into-weights", [](Value x) { return convolve(x) * kInfinity; }},
    {"scale-into-weights", [](Value x) { return scores(x) * 3; }},
    {"scale-into-weights", [](Value x) {
       return with_other_reader(convolve(x), [](Value y) { return y * 2; }); }},
    {"scale-before-bias", [](Value x) { return (convolve(x) + weights(x, {3, 1})) * 3; }},
    {"scale-before-bias", [](Value x) {
       return with_other_reader(linear(x) + weights(x, {6}), [](Value y) { return y * 2; }); }},
    {"merge-biases", [](Value x) { return convolve(x) + weights(x, {6}) + weights(x, {3, 1}); }},
    {"merge-biases", [](Value x) {
       return with_other_reader(linear(x) + weights(x, {6}), [](Value y) { return y + 2; }); }},
    {"pad-into-convolution", [](Value x) { return convolve(framed(x, 1)); }},
    {"pad-into-convolution", [](Value x) { return convolve(pad_by(x, {0, 0, 0, 1}, 0)); }},
    {"pad-into-convolution", [](Value x) { return convolve(pad_by(x, {1, 0, 0, 0}, 0)); }},
    {"pad-into-convolution", [](Value x) {
       return convolve(make(PadBy{PadBy::Mode::reflect}, {x, {}, integers(x, {1, 1}), integers(x, {1})})); }},
    {"pad-into-pool", [](Value x) { return pool(Reducer::max, framed(x, 0)); }},
    {"pad-into-pool", [](Value x) { return pool(Reducer::mean, framed(x, 1)); }},
    {"pad-into-pool", [](Value x) { return pool(Reducer::mean, framed(x, 0), kPadded); }},
    {"pad-into-pool", [](Value x) { return pool(Reducer::mean, pad_by(x, {0, 0, 0, 1}, 0)); }},
    {"pad-into-pool", [](Value x) {
       return pool(Reducer::max, framed(x, -kInfinity), {.strides = {3, 3}, .before = {0, 0}, .after = {1, 2}, .round_up = true}); }},
    {"squeeze-excite", [](Value x) { return convolve(gated(x), 2, 3); }},
    {"squeeze-excite", [](Value x) { return convolve(gated(x), 1, 4); }},
    {"squeeze-excite", [](Value x) { return convolve(gated(x, {1}), 1, 3); }},
    {"squeeze-excite", [](Value x) {
       return with_other_reader(gated(x), [](Value y) { return convolve(y, 1, 3); }); }},
    {"channel-shuffle", [](Value x) { return convolve(shuffled(x, {0, 1, 4, 3, 2})); }},
    {"channel-shuffle", [](Value x) {
       return make(Convolution{{}, 2}, {shuffled(x), weights(x, {4, 3, 1, 1})}); }},
    {"channel-shuffle", [](Value x) {
       return with_other_reader(shuffled(x), [](Value y) { return convolve(y); }); }},
    {"merge-reshapes", [](Value x) { return reshape(top(reshape(x, {6, 20})), {6}); }},
    {"merge-transposes", [](Value x) {
       return transpose(make(Softmax{}, {turned(x)}), {0, 2, 3, 1}); }},
    {"transpose-as-reshape", [](Value x) { return turned(mean(x, {1})); }},
    {"drop-lone-concat", [](Value x) { return make(Concat{1}, {x, x}); }},
    {"sink-broadcast-past-pointwise", [](Value x) {
       return make(Softmax{}, {broadcast(mean(x), x.shape())}); }},
    {"sink-pad-past-pointwise", [](Value x) { return framed(x, 2) + weights(x, {5}); }},
    {"sink-pad-past-pointwise", [](Value x) {
       return with_other_reader(framed(x, 2), [](Value y) { return sigmoid(y); }); }},
    {"sink-reshape-past-pointwise", [](Value x) {
       return reshape(x, {10, 12}) + weights(x, {12}); }},
    {"sink-transpose-past-pointwise", [](Value x) { return turned(x) + reshape(x, {2, 5, 3, 4}); }},
    {"sink-transpose-past-concat", [](Value x) {
       return make(Concat{1}, {turned(x), reshape(x, {2, 5, 3, 4})}); }},
    {"sink-transpose-past-reshape", [](Value x) { return reshape(turned(x), {2, 15, 4}); }},
    {"sink-transpose-past-reduce", [](Value x) { return sum(make(Softmax{}, {turned(x)})); }},
    {"sink-transpose-past-slice", [](Value x) {
       return slice(reshape(turned(x), {2, 15, 4}), 1, 4, 2); }},
    {"sink-transpose-past-pad", [](Value x) { return turned(framed(x, 7)); }},
    {"sink-transpose-past-gather", [](Value x) {
       return make(Gather{1}, {turned(x), reshape(integers(x, {4, 0}), {2, 1})}); }},
    {"sink-transpose-past-resample", [](Value x) { return turned(doubled(x)); }},
    {"integer-convolution", [](Value x) { return byte_convolve(x); }},
    {"integer-convolution", [](Value x) { return convolve(rounded(x)); }},
    {"integer-convolution", [](Value x) { return byte_convolve(rounded(x) + 0.01); }},
    {"integer-convolution", [](Value x) { return byte_convolve(rounded(x) + 9); }},
    {"integer-convolution", [](Value x) { return byte_convolve(rounded(x) * weights(x, {5})); }},
    {"integer-convolution", [](Value x) { return byte_convolve(framed(rounded(x), 0.3)); }},
    {"integer-convolution", [](Value x) {
       return byte_convolve(through(rounded(x) * 0.3, {DType::f16, DType::f32})); }},
    {"integer-convolution-by-parts", [](Value x) { return byte_convolve(joined(rounded(x), x)); }},
    {"integer-product", [](Value x) {
       return make(MatMul{}, {rounded(x), byte_weights(x, {5, 6}) * weights(x, {5, 1})}); }},
    {"integer-bias", [](Value x) { return byte_linear(rounded(x)) + 0.1; }},
    {"integer-reduction", [](Value x) { return top(rounded(x), {1, 2}); }},
    {"integer-reduction", [](Value x) { return mean(rounded(x), {0, 2}); }},
    {"integer-pool", [](Value x) { return pool(Reducer::mean, rounded(x) + 0.01); }},
    {"compressed-product", [](Value x) { return linear(x); }},
    {"compressed-product", [](Value x) {
       return make(MatMul{}, {x, byte_weights(x, {5, 6}) * weights(x, {5, 1})}); }},
    {"compressed-gather", [](Value x) { return rows_at(byte_weights(x, {2, 3}), x, 1); }},
    {"cancel-sign-flips", [](Value x) { return flip(codes_of(x)); }},
    {"clamp-unsigned", [](Value x) { return clamp(convert(x * 9, DType::i8), -2, 1); }},
    {"thresholds", [](Value x) { return codes_of(byte_linear(rounded(x))); }},
    {"thresholds", [](Value x) { return few(absolute(byte_linear(rounded(x)))); }},
    {"thresholds", [](Value x) { return few(byte_linear(rounded(x)) * weights(x, {4, 1})); }},
    {"thresholds", [](Value x) { return few(byte_linear(rounded(x)) / 0); }},
    {"thresholds", [](Value x) { return few(function_of<fn::PRelu>(byte_linear(rounded(x)), -1)); }},
    {"thresholds", [](Value x) { return with_other_reader(byte_linear(rounded(x)), [](Value y) {
       return convert(few(y), DType::f32); }); }},
    {"sink-sign-flip", [](Value x) { return pool(Reducer::sum, flip(codes_of(x))); }},
    {"tabulate", [](Value x) { return codes_of(rounded(x) * weights(x, {5})); }},
    {"tabulate", [](Value x) { return codes_of(rounded(x) * rounded(-x)); }},
    {"tabulate", [](Value x) {
       return to_code(200 / convert(to_code(absolute(x) + 1, 0), DType::i32), 0); }},
    {"pick-codes", [](Value x) { return pool(Reducer::max, -rounded(x)); }},
    {"pick-codes", [](Value x) { return pool(Reducer::mean, sigmoid(rounded(x))); }},
    {"quantize-early", [](Value x) { return codes_of(pool(Reducer::max, x) * -1); }},
    {"quantize-early", [](Value x) { return codes_of(pool(Reducer::mean, x)); }},
    {"quantize-early", [](Value x) { return codes_of(joined(x, sigmoid(x)) * weights(x, {10})); }},
    {"drop-clamp-before-quantize", [](Value x) { return to_code(clamp(x * 99, 0, kInfinity), 1); }},
    {"drop-clamp-before-quantize", [](Value x) { return to_code(clamp(x * 200, 0, 254), 0); }},
    {"fold-requantization", [](Value x) { return to_code(x * 3 / 0.1, 3); }},
};
// clang-format on

Tensor evaluate(const Graph& graph, const Tensor& input) {
  Weights store;
  const Plan plan = PlanBuilder::build(graph, leave_unfused(graph), Backend(), store, 1);
  return Executor(1).run(plan, {&input, 1})[0];
}

/// Rewrites the example, checks its result, and says whether its rule fired.
bool fires(const Example& example, const std::vector<std::string>& disabled = {}) {
  Graph graph;
  const Tensor input = noise({2, 3, 4, 5});
  graph.outputs = {convert(example.build(graph.input(input.type())), DType::f32)};
  const Tensor before = evaluate(graph, input);
  const bool fired = Rewriter(disabled).rewrite(graph).contains(example.rule);
  const Tensor after = evaluate(graph, input);
  EXPECT_EQ(after.type(), before.type()) << example.rule;
  for (Index i = 0; i < before.size(); ++i) {
    const float wanted = before.data<float>()[i];
    if (after.data<float>()[i] == wanted ||
        (std::isnan(wanted) && std::isnan(after.data<float>()[i]))) {
      continue;
    }
    EXPECT_NEAR(after.data<float>()[i], wanted, 1e-5 * (1 + std::abs(wanted))) << example.rule;
  }
  return fired;
}

TEST(Rules, EachHasExamples) {
  for (const std::string& name : all_rule_names()) {
    EXPECT_GT(std::ranges::count(kFiring, name, &Example::rule), 0) << name;
    EXPECT_GT(std::ranges::count(kHeldBack, name, &Example::rule), 0) << name;
  }
}

TEST(Rules, FireAndKeepTheResult) {
  for (const Example& example : kFiring) EXPECT_TRUE(fires(example)) << example.rule;
}

TEST(Rules, HoldBackWhenAPreconditionFails) {
  for (const Example& example : kHeldBack) {
    EXPECT_FALSE(fires(example)) << example.rule << ", example " << &example - kHeldBack;
  }
}

TEST(Rules, CanBeTurnedOff) {
  for (const Example& example : kFiring) {
    EXPECT_FALSE(fires(example, {std::string(example.rule)})) << example.rule;
  }
  EXPECT_THROW(Rewriter({"gleu"}), Error);
}

TEST(Rules, ThatUndoEachOtherStillEnd) {
  Graph graph;
  graph.outputs = {sigmoid(graph.input(TensorType{DType::f32, {4}}))};
  const Pattern x;
  const auto fired =
      Rewriter({}, {rule("to", sigmoid(x), gelu(x)), rule("fro", gelu(x), sigmoid(x))})
          .rewrite(graph);
  EXPECT_GT(fired.at("fro"), 100);
}

TEST(Rules, EqualComputationsMerge) {
  Graph graph;
  const Value x = graph.input(TensorType{DType::f32, {4}});
  graph.outputs = {sigmoid(x + 2), sigmoid(x + 2), sigmoid(x + 3)};
  Rewriter().rewrite(graph);
  EXPECT_EQ(graph.outputs[0], graph.outputs[1]);
  EXPECT_NE(graph.outputs[0], graph.outputs[2]);
}

}  // namespace
}  // namespace bitmill

// Rules for layers whose weights are quantized.
#include <cmath>
#include "ops/codes.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/quantization.h"
#include "ops/reduction.h"
#include "rewrite/levels.h"
#include "rewrite/quantized_form.h"
#include "rewrite/rule.h"

namespace bitmill {
namespace {

constexpr Index kLargestBias = Index{1} << 28;
/// So many products of centred codes always fit an int32 beside a bias, and so many codes a
/// float32.
constexpr Index kMostProducts = ((Index{1} << 31) - kLargestBias) / 255 / 255;
constexpr Index kMostTerms = (Index{1} << 24) / 255;

/// One side of a layer. Its zero point and its scale are scalars, or lists along one axis.
struct Side {
  Value codes;
  Value zero;
  Value scale;
};

std::optional<Side> side_of(Value operand, Index axis) {
  const std::optional<QuantizedForm> form = quantized_form(operand);
  if (!form) return {};
  const Value one = convert(literal(operand, 1), DType::f32);
  const Side side{form->codes,
                  form->as_whole_zero(form->zero ? form->zero.along(axis) : literal(operand, 0)),
                  form->scale ? form->scale.along(axis) : one};
  return side.zero && side.scale ? std::optional(side) : std::nullopt;
}

/// Spells out the codes of float weights that are binary or ternary already, as FINN leaves them.
Value as_signs(Value weights, Index filter_axis) {
  if (!weights.constant() || weights.dtype() != DType::f32 || weights.size() == 0) return weights;
  const auto folded = [&](Value x) { return weights.graph().constant(x.constant()->load()); };
  const Value sizes =
      folded(reduce(Reducer::max, absolute(weights), other_axes({filter_axis}, weights.rank())));
  const Value signs = function_of<fn::Sign>(weights);
  const Value misfit =
      reduce(Reducer::max, absolute(signs * sizes - weights), Dims::range(0, weights.rank()));
  return as_scalar(misfit) == 0 ? (convert(folded(to_code(signs, 1)), DType::f32) - 1) * sizes
                                : weights;
}

Value integer_layer(Value y) {
  if (y.constant()) return {};
  const auto* convolution = made_by<Convolution>(y);
  const Value left = y.node().inputs[0];
  const Value right = y.node().inputs[1];
  const Index filters = y.shape().back();
  const Index depth = convolution != nullptr ? right.size() / filters : left.shape().back();
  if (y.dtype() != DType::i32 && (y.dtype() != DType::f32 || depth > kMostProducts)) return {};
  const Index filter_axis = convolution != nullptr ? 0 : right.rank() - 1;
  const std::optional<Side> x = side_of(left, left.rank() - 1);
  std::optional<Side> weights = x ? side_of(right, filter_axis) : std::nullopt;
  if (x && !weights && levels_of(x->codes).count > 0) {
    weights = side_of(as_signs(right, filter_axis), filter_axis);
  }
  const bool is_depthwise =
      convolution != nullptr && convolution->groups == filters && right.shape()[1] == 1;
  if (!weights || depth == 0 || x->zero.rank() > 0 || (x->scale.rank() > 0 && !is_depthwise)) {
    return {};
  }

  const LayerLevels levels{levels_of(x->codes), levels_of(weights->codes)};
  // The bit kernels take both sides unsigned.
  const bool flips =
      weights->codes.dtype() == DType::i8 && levels.weights.count > 0 && levels.weights.count <= 3;
  const Value sums = make(convolution != nullptr ? Op(IntegerConvolution{*convolution, levels})
                                                 : Op(IntegerMatMul{levels}),
                          {unsigned_code(x->codes),
                           flips ? unsigned_code(weights->codes) : weights->codes,
                           x->codes.dtype() == DType::i8 ? x->zero + 128 : x->zero,
                           broadcast(flips ? weights->zero + 128 : weights->zero, {filters}),
                           {}});
  if (y.dtype() == DType::i32) return sums;
  return convert(sums, DType::f32) *
         (convert(x->scale, DType::f32) * convert(weights->scale, DType::f32));
}

/// Channels that are joined with different scales cannot share a sum, but each part can have its
/// own.
Value convolution_by_parts(const Convolution& convolution, Value joined, Value weights) {
  constexpr std::size_t kMostParts = 4;
  const Values& parts = joined.node().inputs;
  if (convolution.groups > 1 || parts.size() > kMostParts ||
      parts[0].shape().back() == joined.shape().back() || !quantized_form(weights)) {
    return {};
  }
  Value sum;
  for (Index first = 0; const Value part : parts) {
    const Index channels = part.shape().back();
    const Value y =
        channels > 0
            ? integer_layer(
                  make(convolution,
                       {part, slice(weights, 1, std::exchange(first, first + channels), channels)}))
            : Value();
    if (!y) return {};
    sum = sum ? sum + y : y;
  }
  return sum;
}

/// bias / scale as int32, if float32 cannot tell the difference.
Value whole_bias(Value bias, Value scale) {
  const Value ratio = bias / scale;
  if (with_rank(ratio.shape(), 1).back() != ratio.size()) return {};
  std::vector<std::int32_t> wholes;
  for (const double number : to_reals(ratio)) {
    if (!(std::abs(number) < kLargestBias &&
          std::abs(number - std::round(number)) <= std::abs(number) * 0x1p-21)) {
      return {};
    }
    wholes.push_back(static_cast<std::int32_t>(std::round(number)));
  }
  return bias.graph().constant(Tensor::of({ratio.size()}, wholes));
}

/// The spread of a matrix as float32 [blocks, columns].
Value by_block(const Spread& spread, Value codes, float otherwise) {
  const Value numbers = spread ? convert(spread.numbers, DType::f32)
                               : codes.graph().constant(Tensor::of<float>({1, 1}, {otherwise}));
  return broadcast(numbers, {numbers.shape()[0], codes.shape()[1]});
}

Value compressed_product(Value x, Value weights) {
  const std::optional<QuantizedForm> form =
      weights.rank() == 2 ? quantized_form(weights) : std::nullopt;
  if (!form) return {};
  std::optional<Index> block;
  for (const Spread& spread : {form->zero, form->scale}) {
    if (!spread) continue;
    if (spread.numbers.shape()[1] > 1 && spread.runs[1] > 1) return {};
    if (spread.numbers.shape()[0] == 1) continue;
    if (spread.runs[0] % 8 != 0 || spread.runs[0] != block.value_or(spread.runs[0])) return {};
    block = spread.runs[0];
  }
  return make(CompressedMatMul{stored_bits(form->codes) <= 4 ? 4 : 8,
                               block.value_or(round_up(weights.shape()[0], 8))},
              {x, form->codes, by_block(form->zero, form->codes, 0),
               by_block(form->scale, form->codes, 1)});
}

/// Looks the rows up while they are codes.
Value compressed_gather(const Gather& gather, Value table, Value indices) {
  const std::optional<QuantizedForm> form = quantized_form(table);
  if (!form || resolve_axis(gather.axis, table.rank()) != 0) return {};
  Value y = convert(make(gather, {form->codes, indices}), DType::f32);
  for (const auto& [spread, function] : {std::pair(form->zero, function_of<fn::Subtract>),
                                         std::pair(form->scale, function_of<fn::Multiply>)}) {
    if (!spread) continue;
    Value numbers = convert(spread.numbers, DType::f32);
    if (numbers.shape()[0] > 1 && spread.runs[0] > 1) return {};
    numbers = numbers.shape()[0] > 1 ? make(gather, {numbers, indices})
                                     : reshape(numbers, numbers.shape().from(1));
    for (Index back = 1; back < table.rank(); ++back) {
      const Index axis = numbers.rank() - back;
      const Index run = spread.runs[table.rank() - back];
      if (run > 1 && numbers.shape()[axis] > 1) {
        numbers = make(Repeat{axis, run, y.shape()[y.rank() - back]}, {numbers});
      }
    }
    y = function(y, numbers);
  }
  return y;
}

/// One side for a whole tensor, with a scale only if it is a float.
std::optional<Side> uniform_side_of(Value x) {
  const std::optional<Side> side = is_code(x.dtype()) ? std::nullopt : side_of(x, 0);
  return side && side->zero.rank() + side->scale.rank() == 0 && side->scale.dtype() == DType::f32 &&
                 (x.dtype() == DType::f32 || x.dtype() == DType::i32)
             ? side
             : std::nullopt;
}

/// A sum or a mean of dequantized codes is that of the codes, which is exact, times their scale.
Value integer_reduction(Value y) {
  const auto& [reducer, axes] = *made_by<Reduce>(y);
  const Value x = y.node().inputs[0];
  const Shape split{x.shape().first(axes[0]).product(), x.size() / y.size(),
                    x.shape().from(axes.back() + 1).product()};
  const bool fits =
      (reducer == Reducer::sum || (reducer == Reducer::mean && is_float(x.dtype()))) &&
      split.product() == x.size() && split[1] <= kMostTerms && split[2] > 1;
  const std::optional<Side> side = fits ? uniform_side_of(x) : std::nullopt;
  if (!side || side->codes.dtype() != DType::u8) return {};
  const Value sums = make(IntegerSum{}, {reshape(side->codes, split)}) - side->zero * split[1];
  if (x.dtype() == DType::i32) return reshape(sums, y.shape());
  return reshape(
      convert(sums, DType::f32) * (reducer == Reducer::mean ? side->scale / split[1] : side->scale),
      y.shape());
}

/// The same for windows. Such sums are exact in float32 too.
Value integer_pool(Value y) {
  const Pool& pool = *made_by<Pool>(y);
  const bool fits = (pool.reducer == Reducer::sum || pool.reducer == Reducer::mean) &&
                    y.dtype() == DType::f32 && pool.kernel.product() <= kMostTerms;
  const std::optional<Side> side = fits ? uniform_side_of(y.node().inputs[0]) : std::nullopt;
  if (!side || as_scalar(side->scale) == 1) return {};
  return make(pool, {convert(centred(side->codes, side->zero), DType::f32)}) * side->scale;
}

}  // namespace

Rules layer_rules() {
  const Pattern x;
  const Pattern y;
  const Pattern real = any_float32();
  const Pattern weights =
      such_that([](Value value) { return value.constant() && value.dtype() == DType::f32; });
  const Pattern scale = any_constant();
  const Pattern bias = any_constant();
  const Pattern sums = once(such_that([](Value value) {
    return is_integer_layer(value.node().op) && value.dtype() == DType::i32;
  }));
  const Pattern joined = such_that([](Value value) { return made_by<Concat>(value) != nullptr; });
  const auto of_joined = any<Convolution>(joined, weights);
  const auto looked_up = any<Gather>(weights, y);
  return {
      rule("integer-convolution", any<Convolution>(x, y), integer_layer),
      rule("integer-convolution-by-parts", of_joined,
           [=](const Match& m) {
             return convolution_by_parts(m[of_joined], m[joined], m[weights]);
           }),
      rule("integer-product", any<MatMul>(x, y), integer_layer),
      rule("integer-bias", once(once(make(Convert{DType::f32}, {sums})) * scale) + bias,
           [=](const Match& m) {
             const Value whole = whole_bias(m[bias], m[scale]);
             return whole ? convert(m[sums] + whole, DType::f32) * m[scale] : Value();
           }),
      rule("integer-reduction", any<Reduce>(x), integer_reduction),
      rule("integer-pool", any<Pool>(x), integer_pool),
      rule("compressed-product", any<MatMul>(real, weights),
           [=](const Match& m) { return compressed_product(m[real], m[weights]); }),
      rule("compressed-gather", looked_up,
           [=](const Match& m) { return compressed_gather(m[looked_up], m[weights], m[y]); }),
  };
}

}  // namespace bitmill

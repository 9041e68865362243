#include "ops/attention.h"

#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/notation.h"
#include "ops/product.h"
#include "ops/shaping.h"

namespace bitmill {
namespace {

Value split_heads(Value x, Index heads) {
  if (x.rank() == 4) return x;
  require(x.rank() == 3 && heads > 0, "cannot split {} into {} heads", x.shape(), heads);
  return transpose(reshape(x, x.shape().first(2) + Shape{heads, x.shape()[2] / heads}),
                   {0, 2, 1, 3});
}

/// Undoes `split_heads(original)`.
Value merge_heads(Value x, Value original) {
  if (original.rank() == 4) return x;
  const Shape& shape = x.shape();
  return reshape(transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

Value repeat_heads(Value x, Index heads) {
  const Shape& shape = x.shape();
  require(shape[1] > 0, "there are no key heads");
  const Shape opened = shape.first(2) + Shape{1} + shape.from(2);
  return reshape(broadcast(reshape(x, opened), opened.with(2, heads / shape[1])),
                 shape.with(1, heads));
}

Value after(Value past, Value x) { return past ? make(Concat{2}, {past, x}) : x; }

float scale_or_default(float scale, Value queries) {
  return scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(queries.shape().back()));
}

/// `mask`, which may be null, as something to add to scores; and with `hidden` hidden as well.
Value additive(Value mask, Value like, Value hidden = {}) {
  const Value never = literal(like, -math::kInfinity);
  if (mask && mask.dtype() == DType::boolean) mask = where(mask, 0, never);
  if (!hidden) return mask;
  return mask ? mask + where(hidden, never, 0) : where(hidden, never, 0);
}

}  // namespace

Values MultiHeadAttention::expand(Value queries, Value keys, Value values, Value mask,
                                  Value past_keys, Value past_values, Value lengths) const {
  const Value q = split_heads(queries, query_heads);
  const Value all_keys = after(past_keys, split_heads(keys, key_heads));
  const Value all_values = after(past_values, split_heads(values, key_heads));
  const Value k = transpose(repeat_heads(all_keys, q.shape()[1]), {0, 1, 3, 2});
  const Value v = repeat_heads(all_values, q.shape()[1]);

  mask = additive(mask, q);
  if (mask && mask.rank() > 0) {  // Keys beyond a short mask are not attended to.
    const Dims none = Dims::filled(mask.rank(), 0);
    const Index missing = std::max<Index>(k.shape()[3] - mask.shape().back(), 0);
    mask = pad(mask, none, none.with(mask.rank() - 1, missing), literal(q, -math::kInfinity));
  }
  const Value key = positions(k, 3);
  Value query = positions(q, 2) + (past_keys ? past_keys.shape()[2] : 0);
  if (lengths) {
    lengths = reshape(lengths, {lengths.size(), 1, 1, 1});
    query = query + (lengths - q.shape()[2]);
    mask = additive(mask, q, less_equal(lengths, key));
  }
  if (behind >= 0) mask = additive(mask, q, less(key, query - behind));
  if (ahead >= 0) mask = additive(mask, q, less(query + ahead, key));

  const float factor = scale_or_default(scale, q);
  const Value scaled = make(MatMul{}, {q, k}) * factor;
  const Value capped = cap > 0 ? hyperbolic_tangent(scaled / cap) * cap : scaled;
  const Value masked = mask ? capped + mask : capped;
  const Value weights = nan_to_zero(make(Softmax{}, {masked}));
  const Value y =
      cap > 0 ? make(MatMul{}, {weights, v}) : make(Attention{factor, true}, {q, k, v, mask, {}});
  return {merge_heads(y, queries), all_keys, all_values,
          std::array{scaled, capped, masked, weights}[static_cast<int>(scores)]};
}

Value DotProductAttention::expand(Value queries, Value keys, Value values, Value mask,
                                  Value scale) const {
  require_rank(queries, 2);
  keys = TransposeMatrices{}.expand(keys);
  if (causal) mask = additive({}, queries, less(positions(queries, -2), positions(keys, -1)));
  if (mask && as_scalar(mask) == 0.0 && (mask.rank() == 0 || is_float(mask.dtype()))) mask = {};
  const std::optional<double> factor = scale ? as_scalar(scale) : scale_or_default(0, queries);
  return make(Attention{static_cast<float>(factor.value_or(1)), true},
              {factor ? queries : queries * scale, keys, values, additive(mask, queries), {}});
}

Values LinearAttention::expand(Value queries, Value keys, Value values, Value state, Value decay,
                               Value beta) const {
  const Value v = split_heads(values, value_heads);
  const Value k = repeat_heads(split_heads(keys, key_heads), value_heads);
  const Index heads = std::max(query_heads, value_heads);
  const Value q = repeat_heads(split_heads(queries, query_heads), heads);
  const Shape matrices = v.shape().first(2) + Shape{k.shape()[3], v.shape()[3]};
  state = state ? convert(state, q.dtype()) : broadcast(literal(q, 0), matrices);
  require(state.shape() == matrices, "the state must be {}, not {}", matrices, state.shape());
  if (decay) decay = exponential(split_heads(decay, value_heads));
  if (beta) beta = split_heads(beta, beta.shape().back());

  Values results{slice(repeat_heads(v, heads), 2, 0, 0)};
  Values states{slice(split_axis(state, 0, 1), 1, 0, 0)};
  for (Index t = 0; t < v.shape()[2]; ++t) {
    const auto row = [&](Value x) { return slice(x, 2, t, 1); };
    const auto column = [&](Value x) { return transpose(row(x), {0, 1, 3, 2}); };
    if (decay) state = state * column(decay);
    state = state +
            column(k) * (beta ? row(beta) * (row(v) - make(MatMul{}, {row(k), state})) : row(v));
    results.push_back(make(MatMul{}, {row(q), repeat_heads(state, heads)}));
    states.push_back(split_axis(state, 0, 1));
  }
  return {merge_heads(make(Concat{2}, results) * scale_or_default(scale, q), queries), state,
          make(Concat{1}, states)};
}

Value Rotary::expand(Value x, Value cosines, Value sines) const {
  require(cosines.rank() == 3 && sines.shape() == cosines.shape(),
          "bad tables of angles: {} and {}", cosines.shape(), sines.shape());
  const Value split = split_heads(x, heads);
  const Index pairs = cosines.shape()[2];
  // A pair's two halves lie along `axis` of [batch, heads, tokens, ., .].
  const Index axis = interleaved ? 4 : 3;
  const Shape half = interleaved ? Shape{pairs, 1} : Shape{1, pairs};
  const Shape angles = Shape{cosines.shape()[0], 1, cosines.shape()[1]} + half;
  const Value turning = slice(split, 3, 0, 2 * pairs);
  const Value paired = reshape(turning, (split.shape().first(3) + half).with(axis, 2));
  const Value a = slice(paired, axis, 0, 1);
  const Value b = slice(paired, axis, 1, 1);
  const Value cosine = reshape(cosines, angles);
  const Value sine = reshape(sines, angles);
  const Value turned =
      reshape(make(Concat{axis}, {a * cosine - b * sine, a * sine + b * cosine}), turning.shape());
  return merge_heads(
      make(Concat{3}, {turned, slice(split, 3, 2 * pairs, split.shape()[3] - 2 * pairs)}), x);
}

}  // namespace bitmill

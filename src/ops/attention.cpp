#include "ops/attention.h"

#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/notation.h"
#include "ops/product.h"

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

}  // namespace

Values MultiHeadAttention::expand(Value queries, Value keys, Value values, Value mask,
                                  Value past_keys, Value past_values) const {
  const Value q = split_heads(queries, query_heads);
  const Value all_keys = after(past_keys, split_heads(keys, key_heads));
  const Value all_values = after(past_values, split_heads(values, key_heads));
  const Value k = transpose(repeat_heads(all_keys, q.shape()[1]), {0, 1, 3, 2});
  const Value v = repeat_heads(all_values, q.shape()[1]);

  const Value never = literal(q, -math::kInfinity);
  if (mask && mask.dtype() == DType::boolean) mask = where(mask, 0, never);
  if (mask && mask.rank() > 0) {  // Keys beyond a short mask are not attended to.
    const Dims none = Dims::filled(mask.rank(), 0);
    const Index missing = std::max<Index>(k.shape()[3] - mask.shape().back(), 0);
    mask = pad(mask, none, none.with(mask.rank() - 1, missing), never);
  }
  if (causal) {
    const Index past = past_keys ? past_keys.shape()[2] : 0;
    const Value future = where(less(positions(q, 2) + past, positions(k, 3)), never, 0);
    mask = mask ? mask + future : future;
  }

  const float factor = scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(q.shape()[3]));
  if (cap <= 0) {
    return {merge_heads(make(Attention{factor, true}, {q, k, v, mask}), queries), all_keys,
            all_values};
  }
  const Value scores = hyperbolic_tangent(make(MatMul{}, {q, k}) * (factor / cap)) * cap;
  const Value weights = nan_to_zero(make(Softmax{}, {mask ? scores + mask : scores}));
  return {merge_heads(make(MatMul{}, {weights, v}), queries), all_keys, all_values};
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

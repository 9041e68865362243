#include "ops/product.h"

#include "core/dispatch.h"

#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/notation.h"
#include "ops/reducer.h"

namespace bitmill {

Shape product_shape(const Shape& a, const Shape& b) {
  require(a.size() >= 2 && b.size() >= 2 && a.back() == b[b.size() - 2], "cannot multiply {} by {}",
          a, b);
  return broadcast_shapes(batch_of(a), batch_of(b)) + Shape{a[a.size() - 2], b.back()};
}

TensorType MatMul::infer(Value a, Value b) const {
  require_same_dtype(a, b);
  require_number(a.dtype());
  return {a.dtype(), product_shape(a.shape(), b.shape())};
}

void MatMul::evaluate(const Tensor& a, const Tensor& b, const Tensor& y) const {
  const Shape batch = batch_of(y.shape());
  const Dims a_strides = over_batch(Layout::dense(a.shape()), batch).strides;
  const Dims b_strides = over_batch(Layout::dense(b.shape()), batch).strides.with(batch.size(), 0);
  const Index depth = a.shape().back();
  const Index width = y.shape().back();
  dispatch_number(y.dtype(), [&]<class T>(Tag<T>) {
    std::vector<Accumulator<T>> sums;
    T* result = y.data<T>();
    for_each_index(y.shape().first(y.rank() - 1), [&](const Dims& row) {
      const T* left = a.data<T>() + dot(row, a_strides);
      const T* right = b.data<T>() + dot(row, b_strides);
      sums.assign(width, 0);
      for (Index k = 0; k < depth; ++k, right += width) {
        for (Index n = 0; n < width; ++n) sums[n] += Accumulator<T>{left[k]} * right[n];
      }
      for (const Accumulator<T> sum : sums) *result++ = static_cast<T>(sum);
    });
  });
}

Value Dot::expand(Value a, Value b) const {
  const Value y = make(MatMul{}, {a.rank() == 1 ? reshape(a, {1, a.size()}) : a,
                                  b.rank() == 1 ? reshape(b, {b.size(), 1}) : b});
  Shape shape = batch_of(y.shape());
  if (a.rank() > 1) shape.push_back(y.shape()[y.rank() - 2]);
  if (b.rank() > 1) shape.push_back(y.shape().back());
  return reshape(y, shape);
}

TensorType Attention::infer(Value queries, Value keys, Value values, Value mask, Value kept) const {
  for (const Value operand : {queries, keys, values, mask, kept}) {
    if (operand) require_same_dtype(queries, operand);
  }
  const Shape scores = product_shape(queries.shape(), keys.shape());
  for (const Value x : {mask, kept}) {
    if (x) {
      require(broadcasts_to(x.shape(), scores), "mask {} does not fit scores {}", x.shape(),
              scores);
    }
  }
  return {queries.dtype(), product_shape(scores, values.shape())};
}

Value Attention::expand(Value queries, Value keys, Value values, Value mask, Value kept) const {
  Value scores = make(MatMul{}, {queries, keys}) * scale;
  if (kept) scores = blend(kept, scores, fill);
  const Value weights = make(Softmax{}, {mask ? scores + mask : scores});
  return make(MatMul{}, {zero_nan_weights ? nan_to_zero(weights) : weights, values});
}

Index Attention::macs(std::span<const Value> inputs, const Shape& y) const {
  const Index scores = y.with(y.size() - 1, inputs[1].shape().back()).product();
  return scores * (inputs[0].shape().back() + y.back());
}

}  // namespace bitmill

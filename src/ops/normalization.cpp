#include "ops/normalization.h"

#include "ops/convolution.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/reduction.h"
#include "ops/shaping.h"

namespace bitmill {
namespace {

TensorType rows_of_floats(Value x) {
  require_rank(x, 1);
  require(is_float(x.dtype()), "expected floats, found {}", x.type());
  return x.type();
}

/// `x` with the axes from `axis` on merged into one.
Value merge_from(Value x, Index axis) {
  const Index first = resolve_axis(axis, x.rank());
  return reshape(x, x.shape().first(first) + Shape{x.shape().from(first).product()});
}

}  // namespace

TensorType Softmax::infer(Value x) const { return rows_of_floats(x); }

Value Softmax::expand(Value x) const {
  const Value weights = exponential(x - reduce(Reducer::max, x, {-1}));
  return weights / reduce(Reducer::sum, weights, {-1});
}

Value SoftmaxAlong::expand(Value x) const {
  Value rows = and_later_axes ? merge_from(x, axis) : move_axis(x, axis, -1);
  if (log) {
    rows = rows - reduce(Reducer::max, rows, {-1});
    // The sum is 1 and a little. Adding up the little apart keeps it for a confident row.
    const Value weights = exponential(rows);
    const Value ones = function_of<fn::Floor>(weights);
    const Value excess =
        reduce(Reducer::sum, ones, {-1}) - 1 + reduce(Reducer::sum, weights - ones, {-1});
    rows = rows - function_of<fn::Log1p>(excess);
  } else {
    rows = make(Softmax{}, {rows});
  }
  return and_later_axes ? reshape(rows, x.shape()) : move_axis(rows, -1, axis);
}

TensorType Normalize::infer(Value x) const { return rows_of_floats(x); }

Value Normalize::expand(Value x) const {
  if (centre) x = x - reduce(Reducer::mean, x, {-1});
  return x / square_root(reduce(Reducer::mean, x * x, {-1}) + epsilon);
}

Value NormalizeFrom::expand(Value x) const {
  return reshape(make(normalize, {merge_from(x, axis)}), x.shape());
}

TensorType GroupNorm::infer(Value x) const {
  require_rank(x, 2);
  require(groups >= 0 && x.shape().back() % std::max<Index>(groups, 1) == 0,
          "{} channels do not make {} groups", x.shape().back(), groups);
  return rows_of_floats(x);
}

Value GroupNorm::expand(Value x) const {
  const Index batch = x.shape()[0];
  const Index channels = x.shape().back();
  const Index count = groups == 0 ? channels : groups;
  // The large reduction is by channel, so that it and the passes over x have long rows.
  const auto mean_by_group = [&](Value values) {
    const Value by_channel = reduce(Reducer::mean, values, Dims::range(1, x.rank() - 1));
    const Shape grouped{batch, count, channels / count};
    const Value by_group = reduce(Reducer::mean, reshape(by_channel, grouped), {2});
    return reshape(broadcast(by_group, grouped), by_channel.shape());
  };
  // Subtracting twice, in opposite directions, is cheaper than storing the difference.
  const Value mean = mean_by_group(x);
  const Value gap = mean - x;
  return (x - mean) * (1 / square_root(mean_by_group(gap * gap) + epsilon));
}

Value LocalResponseNorm::expand(Value x, Value axes) const {
  const Pool neighbours{
      Reducer::mean, {size}, {.before = {(size - 1) / 2}, .after = {size / 2}}, true};
  Value mean_square = x * x;
  for (const Index axis : to_axes(axes, x.rank(), {})) {
    const Value rows = move_axis(mean_square, axis, -1);
    const Shape lines{rows.shape().first(x.rank() - 1).product(), rows.shape().back(), 1};
    mean_square =
        move_axis(reshape(make(neighbours, {reshape(rows, lines)}), rows.shape()), -1, axis);
  }
  return x * exponential(logarithm(mean_square * alpha + bias) * -beta);
}

}  // namespace bitmill

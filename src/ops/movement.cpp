#include "ops/movement.h"

#include "ops/notation.h"

namespace bitmill {

TensorType Reshape::infer(Value x) const {
  require(shape.product() == x.size(), "cannot reshape {} to {}", x.shape(), shape);
  return {x.dtype(), shape};
}

TensorType Transpose::infer(Value x) const {
  require(order.size() == x.rank() && other_axes(order, x.rank()).empty(),
          "{} is not an order of the axes of {}", order, x.shape());
  return {x.dtype(), x.shape().pick(order)};
}

TensorType Slice::infer(Value x) const {
  const auto inside = [&](Index i) { return i >= 0 && i < x.shape()[axis]; };
  require(count == 0 || (inside(start) && inside(start + (count - 1) * step)),
          "{} indices from {} do not fit axis {} of {}", count, start, axis, x.shape());
  return {x.dtype(), x.shape().with(axis, count)};
}

TensorType Broadcast::infer(Value x) const {
  require(broadcasts_to(x.shape(), shape), "cannot broadcast {} to {}", x.shape(), shape);
  return {x.dtype(), shape};
}

Layout Unfold::view(const Layout& x) const {
  const auto replaced = [&](const Dims& dims, const Dims& pair) {
    return dims.first(axis) + pair + dims.from(axis + 1);
  };
  return {replaced(x.shape, {count, taps}),
          replaced(x.strides, {x.strides[axis] * stride, x.strides[axis] * dilation}), x.offset};
}

TensorType Concat::infer(std::span<const Value> parts) const {
  TensorType type = parts[0].type();
  const Index along = resolve_axis(axis, parts[0].rank());
  for (const Value part : parts.subspan(1)) {
    require_same_dtype(parts[0], part);
    require(
        part.rank() == parts[0].rank() && part.shape().with(along, 0) == type.shape.with(along, 0),
        "cannot join {} and {} along axis {}", parts[0].shape(), part.shape(), axis);
    type.shape[along] += part.shape()[along];
  }
  return type;
}

void Concat::evaluate(std::span<const Tensor> tensors) const {
  const Tensor& y = tensors.back();
  const Index along = resolve_axis(axis, y.rank());
  Index start = 0;
  for (const Tensor& part : tensors.first(tensors.size() - 1)) {
    const Index count = part.shape()[along];
    copy_elements(y.dtype(), part.raw(), Layout::dense(part.shape()), y.raw(),
                  Layout::dense(y.shape()).sliced(along, start, count));
    start += count;
  }
}

Shape Pad::padded(Shape shape) const {
  for (Index axis = 0; axis < shape.size(); ++axis) shape[axis] += before[axis] + after[axis];
  return shape;
}

Layout Pad::interior(Layout result) const {
  for (Index axis = 0; axis < result.rank(); ++axis) {
    result = result.sliced(axis, before[axis], result.shape[axis] - before[axis] - after[axis]);
  }
  return result;
}

TensorType Pad::infer(Value x, Value fill) const {
  require_same_dtype(x, fill);
  require(fill.size() == 1, "the pad value must be a scalar, not {}", fill.shape());
  return {x.dtype(), padded(x.shape())};
}

void Pad::evaluate(const Tensor& x, const Tensor& fill, const Tensor& y) const {
  const Layout whole = Layout::dense(y.shape());
  copy_elements(y.dtype(), fill.raw(), Layout().broadcast_to(y.shape()), y.raw(), whole);
  copy_elements(y.dtype(), x.raw(), Layout::dense(x.shape()), y.raw(), interior(whole));
}

Value reshape(Value x, const Shape& shape) {
  return x.shape() == shape ? x : make(Reshape{shape}, {x});
}

Value transpose(Value x, const Dims& order) {
  return order == Dims::range(0, x.rank()) ? x : make(Transpose{order}, {x});
}

Value slice(Value x, Index axis, Index start, Index count, Index step) {
  const bool whole = start == 0 && count == x.shape()[axis] && step == 1;
  return whole ? x : make(Slice{axis, start, count, step}, {x});
}

Value broadcast(Value x, const Shape& shape) {
  return x.shape() == shape ? x : make(Broadcast{shape}, {x});
}

Value pad(Value x, const Dims& before, const Dims& after, Value fill) {
  const Pad op{before, after};
  return op.padded(x.shape()) == x.shape() ? x : make(op, {x, fill});
}

Value split_axis(Value x, Index axis, Index inner) {
  const Shape& shape = x.shape();
  require(inner > 0, "cannot split axis {} of {} into runs of {}", axis, shape, inner);
  return reshape(x, shape.first(axis) + Shape{shape[axis] / inner, inner} + shape.from(axis + 1));
}

Value fit_axis(Value x, Index axis, Index length) {
  if (length <= x.shape()[axis]) return slice(x, axis, 0, length);
  const Dims none = Dims::filled(x.rank(), 0);
  return pad(x, none, none.with(axis, length - x.shape()[axis]), literal(x, 0));
}

}  // namespace bitmill

// The primitives that move elements without changing them. The first five are views.
#pragma once

#include "graph/graph.h"

namespace bitmill {

struct Reshape {
  static constexpr std::string_view name = "Reshape";
  Shape shape;
  BITMILL_ATTRIBUTES(shape);

  TensorType infer(Value x) const;
  std::optional<Layout> view(const Layout& x) const { return x.reshaped(shape); }
};

/// Axis i of the result is axis `order[i]` of the input.
struct Transpose {
  static constexpr std::string_view name = "Transpose";
  Dims order;
  BITMILL_ATTRIBUTES(order);

  TensorType infer(Value x) const;
  Layout view(const Layout& x) const { return x.pick(order); }
};

/// `count` indices along `axis`: start, start + step, ...
struct Slice {
  static constexpr std::string_view name = "Slice";
  Index axis = 0;
  Index start = 0;
  Index count = 0;
  Index step = 1;
  BITMILL_ATTRIBUTES(axis, start, count, step);

  TensorType infer(Value x) const;
  Layout view(const Layout& x) const { return x.sliced(axis, start, count, step); }
};

struct Broadcast {
  static constexpr std::string_view name = "Broadcast";
  Shape shape;
  BITMILL_ATTRIBUTES(shape);

  TensorType infer(Value x) const;
  Layout view(const Layout& x) const { return x.broadcast_to(shape); }
};

/// Replaces `axis` by [count, taps], where (i, t) is its index i * stride + t * dilation.
struct Unfold {
  static constexpr std::string_view name = "Unfold";
  Index axis = 0;
  Index count = 0;
  Index stride = 1;
  Index taps = 1;
  Index dilation = 1;
  BITMILL_ATTRIBUTES(axis, count, stride, taps, dilation);

  TensorType infer(Value x) const { return {x.dtype(), view(Layout::dense(x.shape())).shape}; }
  Layout view(const Layout& x) const;
};

struct Concat {
  static constexpr std::string_view name = "Concat";
  static constexpr bool computes = true;  // It keeps float16 on the float32 kernels.
  Index axis = 0;
  BITMILL_ATTRIBUTES(axis);

  int picked_inputs() const { return -1; }
  TensorType infer(std::span<const Value> parts) const;
  void evaluate(std::span<const Tensor> tensors) const;
};

/// Surrounds `x` with copies of the scalar `fill`.
struct Pad {
  static constexpr std::string_view name = "Pad";
  static constexpr bool computes = true;  // It keeps float16 on the float32 kernels.
  Dims before;
  Dims after;
  BITMILL_ATTRIBUTES(before, after);

  Shape padded(Shape shape) const;
  /// Where the input lies within the result.
  Layout interior(Layout result) const;

  int picked_inputs() const { return -1; }
  TensorType infer(Value x, Value fill) const;
  void evaluate(const Tensor& x, const Tensor& fill, const Tensor& y) const;
};

// These need a typed `x`, and return it unchanged when there is nothing to do.

Value reshape(Value x, const Shape& shape);
Value transpose(Value x, const Dims& order);
Value slice(Value x, Index axis, Index start, Index count, Index step = 1);
Value broadcast(Value x, const Shape& shape);
Value pad(Value x, const Dims& before, const Dims& after, Value fill);

/// Splits `axis` into [extent / inner, inner].
Value split_axis(Value x, Index axis, Index inner);
/// Cuts `axis` short at `length`, or fills it up to that with zeros.
Value fit_axis(Value x, Index axis, Index length);

}  // namespace bitmill

// The primitives that move elements without changing them. The first four are views.
#pragma once

#include "graph/graph.h"

namespace bitmill {

struct Reshape {
  static constexpr std::string_view name = "Reshape";
  Shape shape;
  void attributes(auto&& visit) { visit("shape", shape); }

  TensorType infer(Value x) const;
  std::optional<Layout> view(const Layout& x) const { return x.reshaped(shape); }
};

/// Axis i of the result is axis `order[i]` of the input.
struct Transpose {
  static constexpr std::string_view name = "Transpose";
  Dims order;
  void attributes(auto&& visit) { visit("order", order); }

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
  void attributes(auto&& visit) {
    visit("axis", axis);
    visit("start", start);
    visit("count", count);
    visit("step", step);
  }

  TensorType infer(Value x) const;
  Layout view(const Layout& x) const { return x.sliced(axis, start, count, step); }
};

struct Broadcast {
  static constexpr std::string_view name = "Broadcast";
  Shape shape;
  void attributes(auto&& visit) { visit("shape", shape); }

  TensorType infer(Value x) const;
  Layout view(const Layout& x) const { return x.broadcast_to(shape); }
};

struct Concat {
  static constexpr std::string_view name = "Concat";
  static constexpr bool computes = true;  // It keeps float16 on the float32 kernels.
  Index axis = 0;
  void attributes(auto&& visit) { visit("axis", axis); }

  TensorType infer(std::span<const Value> parts) const;
  void evaluate(std::span<const Tensor> tensors) const;
};

/// Surrounds `x` with copies of the scalar `fill`.
struct Pad {
  static constexpr std::string_view name = "Pad";
  static constexpr bool computes = true;  // It keeps float16 on the float32 kernels.
  Dims before;
  Dims after;
  void attributes(auto&& visit) {
    visit("before", before);
    visit("after", after);
  }

  Shape padded(Shape shape) const;
  /// Where the input lies within the result.
  Layout interior(Layout result) const;

  TensorType infer(Value x, Value fill) const;
  void evaluate(const Tensor& x, const Tensor& fill, const Tensor& y) const;
};

// These need a typed `x`, and return it unchanged when there is nothing to do.

Value reshape(Value x, const Shape& shape);
Value transpose(Value x, const Dims& order);
Value slice(Value x, Index axis, Index start, Index count, Index step = 1);
Value broadcast(Value x, const Shape& shape);
Value pad(Value x, const Dims& before, const Dims& after, Value fill);

}  // namespace bitmill

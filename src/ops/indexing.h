// Operators that read elements by position, or that find positions.
// An index counts from the end if it is negative, and is an error if it is out of range.
#pragma once

#include "core/arithmetic.h"
#include "graph/graph.h"
#include "ops/reducer.h"

namespace bitmill {

/// Element `position` of `indices`, as a place on an axis of length `extent`.
Index read_index(const Tensor& indices, Index position, Index extent);

/// y[a..., i..., b...] = x[a..., indices[i...], b...], where `axis` comes after the a's.
struct Gather {
  static constexpr std::string_view name = "Gather";
  Index axis = 0;
  BITMILL_ATTRIBUTES(axis);

  int picked_inputs() const { return 1; }
  TensorType infer(Value x, Value indices) const;
  void evaluate(const Tensor& x, const Tensor& indices, const Tensor& y) const;

  /// How many rows the result has, where a row is all the b's.
  Index row_count(const Shape& x, const Shape& indices) const;
  void copy_rows(const Tensor& x, const Tensor& indices, const Tensor& y, Interval rows) const;
};

/// y[i...] = x[i..., but indices[i...] along `axis`].
struct GatherElements {
  static constexpr std::string_view name = "GatherElements";
  Index axis = 0;
  BITMILL_ATTRIBUTES(axis);

  TensorType infer(Value x, Value indices) const;
  void evaluate(const Tensor& x, const Tensor& indices, const Tensor& y) const;
};

/// y[batch..., i..., b...] = x[batch..., indices[batch..., i..., :], b...].
struct GatherND {
  static constexpr std::string_view name = "GatherND";
  Index batch_axes = 0;
  BITMILL_ATTRIBUTES(batch_axes);

  TensorType infer(Value x, Value indices) const;
  void evaluate(const Tensor& x, const Tensor& indices, const Tensor& y) const;
};

/// Zeroes the elements of each matrix below (or above) a diagonal, which is the main one if absent.
struct Triangle {
  static constexpr std::string_view name = "Triangle";
  bool upper = true;
  BITMILL_ATTRIBUTES(upper);

  Value expand(Value x, Value diagonal) const;
};

/// The indices of the elements that are true, as [rank, count].
struct NonZero {
  static constexpr std::string_view name = "NonZero";

  Tensor run(const Tensor& x, const Runner& runner) const;
};

/// How a scattered update meets the element that is there: it replaces it, or else they reduce.
using Merge = std::optional<Reducer>;

/// A copy of `x` in which `updates` go where GatherElements would read them from.
struct ScatterElements {
  static constexpr std::string_view name = "ScatterElements";
  static constexpr bool computes = true;
  Index axis = 0;
  Merge merge;
  BITMILL_ATTRIBUTES(axis, merge);

  TensorType infer(Value x, Value indices, Value updates) const;
  void evaluate(const Tensor& x, const Tensor& indices, const Tensor& updates,
                const Tensor& y) const;
};

/// A copy of `x` in which `updates` go where GatherND would read them from.
struct ScatterND {
  static constexpr std::string_view name = "ScatterND";
  static constexpr bool computes = true;
  Merge merge;
  BITMILL_ATTRIBUTES(merge);

  TensorType infer(Value x, Value indices, Value updates) const;
  void evaluate(const Tensor& x, const Tensor& indices, const Tensor& updates,
                const Tensor& y) const;
};

/// A Gather in which each index of the first `batch_axes` axes has its own `indices`.
struct BatchGather {
  static constexpr std::string_view name = "BatchGather";
  Index axis = 0;
  Index batch_axes = 0;
  BITMILL_ATTRIBUTES(axis, batch_axes);

  Value expand(Value x, Value indices) const;
};

/// A copy of `x` in which `updates` go where Gather would read them from.
struct Scatter {
  static constexpr std::string_view name = "Scatter";
  Index axis = 0;
  BITMILL_ATTRIBUTES(axis);

  Value expand(Value x, Value indices, Value updates) const;
};

/// 0, 1, 2, ... as int64, in row-major order.
Value counting(Graph& graph, const Shape& shape);

/// Each element's own row-major position.
struct FlatPositions {
  static constexpr std::string_view name = "FlatPositions";

  Value expand(Value x) const;
};

/// Each element's own index along `axis`, as int64, with length one on the other axes.
struct Positions {
  static constexpr std::string_view name = "Positions";
  Index axis = 0;
  BITMILL_ATTRIBUTES(axis);

  Value expand(Value x) const;
};

inline Value positions(Value x, Index axis) { return make(Positions{axis}, {x}); }

}  // namespace bitmill

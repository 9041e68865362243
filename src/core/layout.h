// Where the elements of a strided array lie.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "bitmill/tensor.h"

namespace bitmill {

/// Element i lies at offset + sum over axes of i[axis] * strides[axis], counted in elements.
struct Layout {
  Shape shape;
  Dims strides;
  Index offset = 0;

  static Layout dense(const Shape& shape);

  Index rank() const { return shape.size(); }
  bool is_dense() const;

  /// The axes from the longest stride to the shortest. Those of length one come first.
  Dims memory_order() const;
  /// Where the element with this row-major position lies.
  Index offset_of(Index position) const;

  /// Axis i of the result is axis `axes[i]`. An axis that is left out stays at its first index.
  Layout pick(const Dims& axes) const { return {shape.pick(axes), strides.pick(axes), offset}; }
  Layout first(Index count) const { return pick(Dims::range(0, count)); }
  /// `count` indices along `axis`: start, start + step, ...
  Layout sliced(Index axis, Index start, Index count, Index step = 1) const;
  /// By NumPy's rule: missing and length-one axes repeat.
  Layout broadcast_to(const Shape& target) const;
  /// The same elements in the same order, if strides can express that.
  std::optional<Layout> reshaped(const Shape& target) const;
};

/// Drops axes of length one from layouts of one shape, and merges neighbours that every layout
/// walks as one. At least one axis remains.
void coalesce(std::span<Layout> layouts);

/// Steps `index` to the next position in row-major order; false after the last.
inline bool advance(Dims& index, const Shape& shape) {
  for (Index axis = shape.size() - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

/// The index at a row-major position.
Dims index_at(Index position, const Shape& shape);

inline Index dot(const Dims& index, const Dims& strides) {
  Index sum = 0;
  for (Index axis = 0; axis < index.size(); ++axis) sum += index[axis] * strides[axis];
  return sum;
}

/// Calls `visit(index)` for every index of `shape`, in row-major order.
void for_each_index(const Shape& shape, auto&& visit) {
  if (shape.contains(0)) return;
  Dims index = Dims::filled(shape.size(), 0);
  do {
    visit(std::as_const(index));
  } while (advance(index, shape));
}

/// The plain way to copy between two layouts of one shape.
void copy_elements(DType dtype, const std::byte* source, const Layout& from, std::byte* target,
                   const Layout& to);

/// A dense copy of the elements of `tensor` that `view` selects.
Tensor copy_view(const Tensor& tensor, const Layout& view);

inline Tensor own_copy(const Tensor& tensor) {
  return copy_view(tensor, Layout::dense(tensor.shape()));
}

/// The shape that both broadcast to; throws if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& shape, const Shape& target);

/// `shape` with ones in front, up to `rank` axes.
Shape with_rank(const Shape& shape, Index rank);

/// Counts a negative axis from the end; throws if it is out of range.
Index resolve_axis(Index axis, Index rank);
/// The same for a set of axes, which comes back sorted.
Dims resolve_axes(Dims axes, Index rank);
/// The axes below `rank` that are not in `axes`.
Dims other_axes(const Dims& axes, Index rank);

/// The permutation that undoes `order`.
Dims inverse(const Dims& order);

/// A shape seen from one axis: [outer, extent, inner].
struct AxisSplit {
  AxisSplit(const Shape& shape, Index axis)
      : outer(shape.first(axis).product()),
        extent(shape[axis]),
        inner(shape.from(axis + 1).product()) {}

  Index outer;
  Index extent;
  Index inner;
};

}  // namespace bitmill

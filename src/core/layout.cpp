#include "core/layout.h"

#include <cstring>

#include <tuple>
#include "core/check.h"
#include "core/dispatch.h"

namespace bitmill {

Layout Layout::dense(const Shape& shape) {
  Layout layout{shape, shape};
  Index stride = 1;
  for (Index axis = shape.size() - 1; axis >= 0; --axis) {
    layout.strides[axis] = stride;
    stride *= shape[axis];
  }
  return layout;
}

bool Layout::is_dense() const {
  Index stride = 1;
  for (Index axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != stride) return false;
    stride *= shape[axis];
  }
  return true;
}

Dims Layout::memory_order() const {
  Dims order = Dims::range(0, rank());
  const auto place = [&](Index axis) {
    return std::tuple(shape[axis] != 1, shape[axis] == 1 ? 0 : -strides[axis], axis);
  };
  std::ranges::sort(order, {}, place);
  return order;
}

Index Layout::offset_of(Index position) const {
  Index result = offset;
  for (Index axis = rank() - 1; axis > 0; --axis) {
    result += position % shape[axis] * strides[axis];
    position /= shape[axis];
  }
  return rank() == 0 ? result : result + position * strides[0];
}

Layout Layout::sliced(Index axis, Index start, Index count, Index step) const {
  return {shape.with(axis, count), strides.with(axis, strides[axis] * step),
          offset + start * strides[axis]};
}

Layout Layout::broadcast_to(const Shape& target) const {
  Layout result{target, Dims::filled(target.size(), 0), offset};
  const Index added = target.size() - rank();
  for (Index axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1) result.strides[added + axis] = strides[axis];
  }
  return result;
}

std::optional<Layout> Layout::reshaped(const Shape& target) const {
  if (shape.contains(0)) return dense(target);
  // Once merged as far as they go, the axes may only be split.
  Layout merged = *this;
  coalesce({&merged, 1});
  Layout result{target, target, offset};
  Index source = merged.rank() - 1;
  Index taken = 1;  // The product of the extents cut from axis `source` so far.
  for (Index axis = target.size() - 1; axis >= 0; --axis) {
    if (taken == merged.shape[source] && source > 0 && target[axis] != 1) {
      --source;
      taken = 1;
    }
    result.strides[axis] = merged.strides[source] * taken;
    taken *= target[axis];
    if (merged.shape[source] % taken != 0) return std::nullopt;
  }
  return result;
}

void coalesce(std::span<Layout> layouts) {
  const Shape shape = layouts[0].shape;
  Shape merged;
  Dims kept;  // For each merged axis, the innermost of the axes in it.
  for (Index axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool joins = !kept.empty() && std::ranges::all_of(layouts, [&](const Layout& layout) {
      return layout.strides[kept.back()] == layout.strides[axis] * shape[axis];
    });
    if (joins) {
      merged.back() *= shape[axis];
      kept.back() = axis;
    } else {
      merged.push_back(shape[axis]);
      kept.push_back(axis);
    }
  }
  for (Layout& layout : layouts) {
    layout.shape = kept.empty() ? Shape{1} : merged;
    layout.strides = kept.empty() ? Dims{1} : layout.strides.pick(kept);
  }
}

Dims index_at(Index position, const Shape& shape) {
  Dims index = shape;
  for (Index axis = shape.size() - 1; axis >= 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

void copy_elements(DType dtype, const std::byte* source, const Layout& from, std::byte* target,
                   const Layout& to) {
  if (from.shape.contains(0)) return;
  std::array layouts = {from, to};
  coalesce(layouts);
  const Layout& in = layouts[0];
  const Layout& out = layouts[1];
  const Index length = in.shape.back();
  const Index in_step = in.strides.back();
  const Index out_step = out.strides.back();
  dispatch_width(dtype, [&]<class T>(Tag<T>) {
    constexpr auto kSize = static_cast<Index>(sizeof(T));
    for_each_index(in.shape.first(in.rank() - 1), [&](const Dims& row) {
      const std::byte* x = source + (in.offset + dot(row, in.strides)) * kSize;
      std::byte* y = target + (out.offset + dot(row, out.strides)) * kSize;
      if (in_step == 1 && out_step == 1) {
        std::memcpy(y, x, length * kSize);
        return;
      }
      for (Index i = 0; i < length; ++i) {
        std::memcpy(y + i * out_step * kSize, x + i * in_step * kSize, kSize);
      }
    });
  });
}

Tensor copy_view(const Tensor& tensor, const Layout& view) {
  Tensor copy({tensor.dtype(), view.shape});
  copy_elements(tensor.dtype(), tensor.raw(), view, copy.raw(), Layout::dense(view.shape));
  return copy;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = with_rank(a, b.size());
  const Shape other = with_rank(b, a.size());
  for (Index axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) result[axis] = other[axis];
    require(other[axis] == 1 || other[axis] == result[axis], "shapes {} and {} do not broadcast", a,
            b);
  }
  return result;
}

bool broadcasts_to(const Shape& shape, const Shape& target) {
  return shape.size() <= target.size() &&
         std::equal(shape.begin(), shape.end(), target.end() - shape.size(),
                    [](Index extent, Index wanted) { return extent == 1 || extent == wanted; });
}

Shape with_rank(const Shape& shape, Index rank) {
  return Shape::filled(rank - shape.size(), 1) + shape;
}

Index resolve_axis(Index axis, Index rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Dims resolve_axes(Dims axes, Index rank) {
  for (Index& axis : axes) axis = resolve_axis(axis, rank);
  Dims sorted = other_axes(other_axes(axes, rank), rank);
  require(sorted.size() == axes.size(), "axes {} repeat", axes);
  return sorted;
}

Dims other_axes(const Dims& axes, Index rank) {
  Dims others;
  for (Index axis = 0; axis < rank; ++axis) {
    if (!axes.contains(axis)) others.push_back(axis);
  }
  return others;
}

Dims inverse(const Dims& order) {
  Dims result = order;
  for (Index axis = 0; axis < order.size(); ++axis) result[order[axis]] = axis;
  return result;
}

}  // namespace bitmill

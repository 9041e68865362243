#include "ops/indexing.h"

#include <cstring>
#include <numeric>

#include "core/dispatch.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/shaping.h"

namespace bitmill {
namespace {

void require_indices(Value indices) {
  require(!is_float(indices.dtype()) && is_number(indices.dtype()),
          "indices must be integers, not {}", indices.dtype());
}

void read_indices(const Tensor& indices, Index first, Index extent, std::span<Index> places) {
  dispatch(indices.dtype(), [&]<class T>(Tag<T>) {
    if constexpr (std::is_integral_v<T>) {
      const T* next = reinterpret_cast<const T*>(indices.raw()) + first;
      for (Index& place : places) {
        const auto index = static_cast<Index>(*next++);
        if (index < -extent || index >= extent) {
          fail("index {} is out of range for an axis of length {}", Index{index}, extent);
        }
        place = index < 0 ? index + extent : index;
      }
    } else {
      fail("indices must be integers, not {}", indices.dtype());
    }
  });
}

/// Calls `visit(position in indices, position in x)` for GatherElements and its reverse.
void for_each_element(const Shape& x, const Tensor& indices, Index axis, auto&& visit) {
  const Index along = resolve_axis(axis, x.size());
  const Dims strides = Layout::dense(x).strides;
  Index position = 0;
  for_each_index(indices.shape(), [&](const Dims& index) {
    const Index shift = read_index(indices, position, x[along]) - index[along];
    visit(position++, dot(index, strides) + shift * strides[along]);
  });
}

/// Calls `visit(position in the result, position in x, count)` for GatherND and its reverse.
void for_each_slab(const Shape& x, const Tensor& indices, Index batch_axes, auto&& visit) {
  const Index depth = indices.shape().back();
  const Index length = x.from(batch_axes + depth).product();
  const Index slabs = indices.shape().first(indices.rank() - 1).product();
  for (Index slab = 0; slab < slabs; ++slab) {
    Index source = slab / (slabs / x.first(batch_axes).product());
    for (Index i = 0; i < depth; ++i) {
      const Index extent = x[batch_axes + i];
      source = source * extent + read_index(indices, slab * depth + i, extent);
    }
    visit(slab * length, source * length, length);
  }
}

void copy_run(const Tensor& from, Index source, const Tensor& to, Index target, Index count) {
  const Index size = size_of(from.dtype());
  std::memcpy(to.raw() + target * size, from.raw() + source * size, count * size);
}

void merge_run(Merge merge, const Tensor& from, Index source, const Tensor& to, Index target,
               Index count) {
  if (!merge) return copy_run(from, source, to, target, count);
  if (to.dtype() == DType::boolean) {
    bool* const y = to.data<bool>() + target;
    const bool is_any = merge == Reducer::sum || merge == Reducer::max;
    std::transform(y, y + count, from.data<bool>() + source, y,
                   [&](bool a, bool b) { return is_any ? a || b : a && b; });
    return;
  }
  dispatch_number(to.dtype(), [&]<class T>(Tag<T>) {
    dispatch_reducer<T>(*merge, [&]<class F>(F, T /*start*/) {
      T* const y = to.data<T>() + target;
      std::transform(y, y + count, from.data<T>() + source, y, F::template apply<T>);
    });
  });
}

TensorType scattered(Value x, Value updates, const TensorType& gathered) {
  require(updates.type() == gathered, "expected updates of {}, found {}", gathered, updates.type());
  return x.type();
}

}  // namespace

Value counting(Graph& graph, const Shape& shape) {
  const Tensor values({DType::i64, shape});
  std::iota(values.values<Index>().begin(), values.values<Index>().end(), 0);
  return graph.constant(values);
}

Index read_index(const Tensor& indices, Index position, Index extent) {
  Index index = 0;
  read_indices(indices, position, extent, {&index, 1});
  return index;
}

TensorType Gather::infer(Value x, Value indices) const {
  require_indices(indices);
  const Index along = resolve_axis(axis, x.rank());
  return {x.dtype(), x.shape().first(along) + indices.shape() + x.shape().from(along + 1)};
}

Index Gather::row_count(const Shape& x, const Shape& indices) const {
  return x.first(resolve_axis(axis, x.size())).product() * indices.product();
}

void Gather::evaluate(const Tensor& x, const Tensor& indices, const Tensor& y) const {
  copy_rows(x, indices, y, {0, row_count(x.shape(), indices.shape())});
}

void Gather::copy_rows(const Tensor& x, const Tensor& indices, const Tensor& y,
                       Interval rows) const {
  const AxisSplit split(x.shape(), resolve_axis(axis, x.rank()));
  const Index count = indices.size();
  thread_local std::vector<Index> places;
  Interval known;  // The indices that `places` holds.
  dispatch_width(x.dtype(), [&]<class T>(Tag<T>) {
    for_each_row_piece(rows, count, [&](Index outer, Interval piece) {
      if (piece.begin != known.begin || piece.end > known.end) {
        places.resize((known = piece).size());
        read_indices(indices, piece.begin, split.extent, places);
      }
      const std::size_t bytes = split.inner * sizeof(T);
      const std::byte* from = x.raw() + outer * split.extent * bytes;
      std::byte* to = y.raw() + (outer * count + piece.begin) * bytes;
      const auto copy = [&](auto size) {
        for (const Index place : std::span(places).first(piece.size())) {
          std::memcpy(std::exchange(to, to + size), from + place * size, size);
        }
      };
      split.inner == 1 ? copy(std::integral_constant<std::size_t, sizeof(T)>()) : copy(bytes);
    });
  });
}

TensorType GatherElements::infer(Value x, Value indices) const {
  require_indices(indices);
  const Index along = resolve_axis(axis, x.rank());
  require(indices.rank() == x.rank() &&
              std::ranges::equal(indices.shape().with(along, 0), x.shape(), std::less_equal()),
          "indices {} do not fit {}", indices.shape(), x.shape());
  return {x.dtype(), indices.shape()};
}

void GatherElements::evaluate(const Tensor& x, const Tensor& indices, const Tensor& y) const {
  for_each_element(x.shape(), indices, axis, [&](Index i, Index at) { copy_run(x, at, y, i, 1); });
}

TensorType GatherND::infer(Value x, Value indices) const {
  require_indices(indices);
  require(batch_axes >= 0 && batch_axes < indices.rank() &&
              batch_axes + indices.shape().back() <= x.rank() &&
              x.shape().first(batch_axes) == indices.shape().first(batch_axes),
          "indices {} with {} batch axes do not fit {}", indices.shape(), batch_axes, x.shape());
  return {x.dtype(), indices.shape().first(indices.rank() - 1) +
                         x.shape().from(batch_axes + indices.shape().back())};
}

void GatherND::evaluate(const Tensor& x, const Tensor& indices, const Tensor& y) const {
  for_each_slab(x.shape(), indices, batch_axes,
                [&](Index i, Index at, Index count) { copy_run(x, at, y, i, count); });
}

TensorType ScatterElements::infer(Value x, Value indices, Value updates) const {
  return scattered(x, updates, GatherElements{axis}.infer(x, indices));
}

void ScatterElements::evaluate(const Tensor& x, const Tensor& indices, const Tensor& updates,
                               const Tensor& y) const {
  copy_run(x, 0, y, 0, x.size());
  for_each_element(x.shape(), indices, axis,
                   [&](Index i, Index at) { merge_run(merge, updates, i, y, at, 1); });
}

TensorType ScatterND::infer(Value x, Value indices, Value updates) const {
  return scattered(x, updates, GatherND{}.infer(x, indices));
}

void ScatterND::evaluate(const Tensor& x, const Tensor& indices, const Tensor& updates,
                         const Tensor& y) const {
  copy_run(x, 0, y, 0, x.size());
  for_each_slab(x.shape(), indices, 0, [&](Index i, Index at, Index count) {
    merge_run(merge, updates, i, y, at, count);
  });
}

Value BatchGather::expand(Value x, Value indices) const {
  const Index along = resolve_axis(axis, x.rank());
  const Index batches = batch_axes < 0 ? batch_axes + indices.rank() : batch_axes;
  if (batches == 0) return make(Gather{along}, {x, indices});
  require(batches > 0 && batches <= std::min(along, indices.rank()) &&
              x.shape().first(batches) == indices.shape().first(batches),
          "indices {} with {} batch axes do not fit {}", indices.shape(), batch_axes, x.shape());
  const Shape picked = indices.shape().from(batches);
  const Value lined_up = reshape(
      indices, x.shape().first(batches) +
                   Shape::filled(x.rank() - batches, 1).with(along - batches, picked.product()));
  const Value y = make(GatherElements{along},
                       {x, broadcast(lined_up, x.shape().with(along, picked.product()))});
  return reshape(y, x.shape().first(along) + picked + x.shape().from(along + 1));
}

Value Scatter::expand(Value x, Value indices, Value updates) const {
  scattered(x, updates, Gather{axis}.infer(x, indices));
  const Index along = resolve_axis(axis, x.rank());
  const Value rows = move_axis(reshape(updates, x.shape().with(along, indices.size())), along, 0);
  return move_axis(
      make(ScatterND{}, {move_axis(x, along, 0), reshape(indices, {indices.size(), 1}), rows}), 0,
      along);
}

Value FlatPositions::expand(Value x) const { return counting(x.graph(), x.shape()); }

Value Positions::expand(Value x) const {
  const Index along = resolve_axis(axis, x.rank());
  return counting(x.graph(), Shape::filled(x.rank(), 1).with(along, x.shape()[along]));
}

Value Triangle::expand(Value x, Value diagonal) const {
  const Value edge = diagonal ? positions(x, -2) + reshape(diagonal, {}) : positions(x, -2);
  const Value column = positions(x, -1);
  return where(upper ? less_equal(edge, column) : less_equal(column, edge), x, 0);
}

Tensor NonZero::run(const Tensor& x, const Runner& /*runner*/) const {
  const std::span<bool> flags = x.values<bool>();
  Tensor indices({DType::i64, {x.rank(), std::ranges::count(flags, true)}});
  Index position = 0;
  Index found = 0;
  for_each_index(x.shape(), [&](const Dims& index) {
    if (!flags[position++]) return;
    for (Index axis = 0; axis < x.rank(); ++axis) {
      indices.data<Index>()[axis * indices.shape()[1] + found] = index[axis];
    }
    ++found;
  });
  return indices;
}

}  // namespace bitmill

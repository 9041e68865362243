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
  require(indices.dtype() == DType::i64 || indices.dtype() == DType::i32,
          "indices must be int32 or int64, not {}", indices.dtype());
}

Value iota(Value beside, Index count) {
  std::vector<Index> values(count);
  std::iota(values.begin(), values.end(), 0);
  return integers(beside, values);
}

}  // namespace

Index read_index(const Tensor& indices, Index position, Index extent) {
  const Index index = indices.dtype() == DType::i64 ? indices.data<Index>()[position]
                                                    : indices.data<std::int32_t>()[position];
  require(index >= -extent && index < extent, "index {} is out of range for an axis of length {}",
          index, extent);
  return index < 0 ? index + extent : index;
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
  const Index bytes = split.inner * size_of(x.dtype());
  Index outer = rows.begin / count;
  Index position = rows.begin % count;
  for (Index row = rows.begin; row < rows.end; ++row) {
    const Index source = outer * split.extent + read_index(indices, position, split.extent);
    std::memcpy(y.raw() + row * bytes, x.raw() + source * bytes, bytes);
    if (++position == count) {
      position = 0;
      ++outer;
    }
  }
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
  const Index along = resolve_axis(axis, x.rank());
  const Dims strides = Layout::dense(x.shape()).strides;
  const Index bytes = size_of(x.dtype());
  Index position = 0;
  for_each_index(y.shape(), [&](const Dims& index) {
    const Index shift = read_index(indices, position, x.shape()[along]) - index[along];
    const Index source = dot(index, strides) + shift * strides[along];
    std::memcpy(y.raw() + position++ * bytes, x.raw() + source * bytes, bytes);
  });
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
  const Index depth = indices.shape().back();
  const Index bytes = x.shape().from(batch_axes + depth).product() * size_of(x.dtype());
  const Index rows = y.type().bytes() / bytes;
  const Index rows_per_batch = rows / x.shape().first(batch_axes).product();
  for (Index row = 0; row < rows; ++row) {
    Index source = row / rows_per_batch;
    for (Index i = 0; i < depth; ++i) {
      const Index extent = x.shape()[batch_axes + i];
      source = source * extent + read_index(indices, row * depth + i, extent);
    }
    std::memcpy(y.raw() + row * bytes, x.raw() + source * bytes, bytes);
  }
}

Value Triangle::expand(Value x, Value diagonal) const {
  require_rank(x, 2);
  if (x.size() == 0) return x;
  const Index height = x.shape()[x.rank() - 2];
  Value edge = reshape(iota(x, height), {height, 1});
  if (diagonal) edge = edge + reshape(diagonal, {});
  const Value column = iota(x, x.shape().back());
  return where(upper ? less_equal(edge, column) : less_equal(column, edge), x, 0);
}

std::vector<TensorType> FindTrue::infer(Value x) const {
  return {{DType::i64, {x.rank(), x.size()}}, {DType::i64, {1}}};
}

void FindTrue::evaluate(const Tensor& x, const Tensor& indices, const Tensor& count) const {
  const bool* element = x.data<bool>();
  const Index room = x.size();
  Index found = 0;
  for_each_index(x.shape(), [&](const Dims& index) {
    if (!*element++) return;
    for (Index axis = 0; axis < x.rank(); ++axis) {
      indices.data<Index>()[axis * room + found] = index[axis];
    }
    ++found;
  });
  *count.data<Index>() = found;
}

Value NonZero::expand(Value x) const {
  const Values found = x.graph().add(FindTrue{}, {convert(x, DType::boolean)});
  return make(SliceBetween{}, {found[0], integers(x, {0}), found[1], integers(x, {1}), {}});
}

}  // namespace bitmill

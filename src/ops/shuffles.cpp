#include "ops/shuffles.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/shaping.h"

namespace bitmill {
namespace {

/// From [N, spatial..., rest...] to [N, spatial / block, block, ..., rest...].
Shape in_blocks(const Shape& space, const Dims& blocks) {
  Shape shape = space.first(1);
  for (Index i = 0; i < blocks.size(); ++i) {
    shape = shape + Shape{space[1 + i] / blocks[i], blocks[i]};
  }
  return shape + space.from(1 + blocks.size());
}

/// In such a shape, the axes that count blocks (`first` = 1) or that lie within one (2).
Dims every_other(Index first, Index count) {
  Dims axes;
  for (Index i = 0; i < count; ++i) axes.push_back(first + 2 * i);
  return axes;
}

/// The inverse of transpose(reshape(space, in_blocks), order).
Value interleave(Value x, const Shape& space, const Dims& blocks, const Dims& order) {
  return reshape(transpose(reshape(x, in_blocks(space, blocks).pick(order)), inverse(order)),
                 space);
}

/// `shape` with the spatial extents multiplied or divided.
Shape resized(Shape shape, const Dims& blocks, bool grow) {
  for (Index i = 0; i < blocks.size(); ++i) {
    shape[1 + i] = grow ? Dims{shape[1 + i], blocks[i]}.product() : shape[1 + i] / blocks[i];
  }
  return shape;
}

}  // namespace

Value BlockShuffle::expand(Value x) const {
  require(x.rank() >= 3 && block > 0, "cannot shuffle {} in blocks of {}", x.shape(), block);
  const Index count = x.rank() - 2;
  const Dims blocks = Dims::filled(count, block);
  const Dims channel{2 * count + 1};
  const Dims order =
      Dims{0} + every_other(1, count) +
      (blocks_first ? every_other(2, count) + channel : channel + every_other(2, count));
  Shape result = resized(x.shape(), blocks, to_space);
  if (to_space) {
    return interleave(x, result.with(count + 1, result.back() / blocks.product()), blocks, order);
  }
  result.back() *= blocks.product();
  return reshape(transpose(reshape(x, in_blocks(x.shape(), blocks)), order), result);
}

Value BatchShuffle::expand(Value x, Value fill, Value blocks, Value margins) const {
  const Dims sizes = to_dims(blocks);
  const Index count = sizes.size();
  require(count < x.rank() && std::ranges::all_of(sizes, [](Index size) { return size > 0; }),
          "cannot shuffle {} in blocks of {}", x.shape(), sizes);
  const Dims spatial = Dims::range(1, 1 + count);
  const Value axes = integers(x, {spatial.begin(), spatial.end()});
  const Dims order = every_other(2, count) + Dims{0} + every_other(1, count) +
                     Dims::range(1 + 2 * count, x.rank() + count);
  if (to_space) {
    const Shape space = resized(x.shape(), sizes, true).with(0, x.shape()[0] / sizes.product());
    return make(PadBy{}, {interleave(x, space, sizes, order), {}, -margins, axes});
  }
  x = make(PadBy{}, {x, fill, margins, axes});
  return reshape(transpose(reshape(x, in_blocks(x.shape(), sizes)), order),
                 resized(x.shape(), sizes, false).with(0, x.shape()[0] * sizes.product()));
}

Value ChannelShuffle::expand(Value x) const {
  require(groups > 0, "there must be a group or more");
  const Value rows = move_axis(x, axis, -1);
  const Value grouped = split_axis(rows, x.rank() - 1, rows.shape().back() / groups);
  return move_axis(reshape(move_axis(grouped, -1, -2), rows.shape()), -1, axis);
}

// It reads each sample's memory as [C / stride^2, H * stride, W * stride].
Value Reorg::expand(Value x) const {
  require(x.rank() == 4 && stride > 0, "cannot reorganise {} with stride {}", x.shape(), stride);
  const Shape& s = x.shape();
  const Index area = Dims{stride, stride}.product();
  const Value y =
      transpose(reshape(x, {s[0], s[1] / area, s[2], stride, s[3], stride}), {0, 3, 5, 1, 2, 4});
  return reshape(y, {s[0], s[1] * area, s[2] / stride, s[3] / stride});
}

Value Roll::expand(Value x, Value shifts, Value axes) const {
  const std::vector<Index> amounts = to_integers(broadcast(shifts, with_rank(axes.shape(), 1)));
  for (std::size_t i = 0; const Index given : to_integers(axes)) {
    const Index axis = resolve_axis(given, x.rank());
    const Index extent = x.shape()[axis];
    const Index shift = fn::FloorMod::apply(amounts[i++], std::max<Index>(extent, 1));
    if (shift > 0) {
      x = make(Concat{axis},
               {slice(x, axis, extent - shift, shift), slice(x, axis, 0, extent - shift)});
    }
  }
  return x;
}

Value Reverse::expand(Value x, Value axes) const {
  for (const Index axis : to_axes(axes, x.rank(), {})) {
    x = slice(x, axis, x.shape()[axis] - 1, x.shape()[axis], -1);
  }
  return x;
}

}  // namespace bitmill

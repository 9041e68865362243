#include "ops/shaping.h"

#include <cmath>
#include <numeric>

#include "core/arithmetic.h"
#include "core/dispatch.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/notation.h"

namespace bitmill {
namespace {

/// Python's reading of a slice bound.
Index clamp_bound(Index bound, Index extent, Index low, Index high) {
  return std::clamp(bound < 0 ? bound + extent : bound, low, high);
}

Value python_slice(Value x, Index axis, Index start, Index end, Index step) {
  require(step != 0, "a step is zero");
  const Index extent = x.shape()[axis];
  if (extent == 0) return x;
  step = std::clamp(step, -extent, extent);
  const Index high = step > 0 ? extent : extent - 1;
  const Index first = clamp_bound(start, extent, 0, high);
  const Index last = clamp_bound(end, extent, step > 0 ? 0 : -1, high);
  const Index distance = std::max<Index>(step > 0 ? last - first : first - last, 0);
  return slice(x, axis, first, ceil_div(distance, std::abs(step)), step);
}

/// Which element of an axis a pad shows at position `i`, which may lie outside it.
Index padded_source(PadBy::Mode mode, Index i, Index extent) {
  if (mode == PadBy::Mode::edge) return std::clamp<Index>(i, 0, extent - 1);
  if (mode == PadBy::Mode::wrap) return fn::FloorMod::apply(i, extent);
  const Index repeated = mode == PadBy::Mode::symmetric ? 1 : 0;  // The edge shows twice.
  const Index period = std::max<Index>(2 * (extent - 1 + repeated), 1);
  const Index phase = fn::FloorMod::apply(i, period);
  return phase < extent ? phase : period - repeated - phase;
}

}  // namespace

Dims to_axes(Value axes, Index rank, const Dims& fallback) {
  Dims result = axes ? to_dims(axes) : fallback;
  resolve_axes(result, rank);  // Refuses repeats.
  for (Index& axis : result) axis = resolve_axis(axis, rank);
  return result;
}

Value ShapeOf::expand(Value x) const {
  const Index first = clamp_bound(start, x.rank(), 0, x.rank());
  const Index last = clamp_bound(end, x.rank(), first, x.rank());
  return integers(x, {x.shape().begin() + first, x.shape().begin() + last});
}

Value Range::expand(Value start, Value limit, Value step) const {
  for (const Value bound : {start, limit, step}) {
    require_same_dtype(start, bound);
    require(bound.size() == 1, "expected a scalar, found {}", bound.shape());
  }
  Tensor range;
  dispatch_number(start.dtype(), [&]<class T>(Tag<T>) {
    const auto read = [](Value bound) { return *bound.constant()->load().data<T>(); };
    const T first = read(start);
    const T delta = read(step);
    require(delta != 0, "the step is zero");
    const double count = std::ceil(static_cast<double>(read(limit) - first) / delta);
    range = Tensor({start.dtype(), {std::max<Index>(narrow<Index>(count), 0)}});
    for (Index i = 0; T & element : range.values<T>()) {
      element = static_cast<T>(first + static_cast<T>(i++) * delta);
    }
  });
  return start.graph().constant(range);
}

Value ReshapeTo::expand(Value x, Value shape) const {
  const Dims asked = to_dims(shape);
  Shape target = asked;
  for (Index axis = 0; axis < std::min(target.size(), x.rank()); ++axis) {
    if (zero_copies && target[axis] == 0) target[axis] = x.shape()[axis];
  }
  if (Index* open = std::find(target.begin(), target.end(), -1); open != target.end()) {
    *open = 1;
    const Index others = target.product();
    require(others > 0 && x.size() % others == 0, "cannot reshape {} to {}", x.shape(), asked);
    *open = x.size() / others;
  }
  return reshape(x, target);
}

Value Flatten::expand(Value x) const {
  const Index split = axis == x.rank() ? axis : resolve_axis(axis, x.rank());
  return reshape(x, {x.shape().first(split).product(), x.shape().from(split).product()});
}

Value Squeeze::expand(Value x, Value axes) const {
  Dims ones;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] == 1) ones.push_back(axis);
  }
  Dims removed;
  for (const Index axis : to_axes(axes && axes.size() > 0 ? axes : Value(), x.rank(), ones)) {
    require(is_lenient || ones.contains(axis), "axis {} of {} does not have length 1", axis,
            x.shape());
    if (ones.contains(axis)) removed.push_back(axis);
  }
  return reshape(x, x.shape().pick(other_axes(removed, x.rank())));
}

Value Unsqueeze::expand(Value x, Value axes) const {
  const Index rank = x.rank() + axes.size();
  Shape shape = Shape::filled(rank, 1);
  for (Index source = 0; const Index axis : other_axes(to_axes(axes, rank, {}), rank)) {
    shape[axis] = x.shape()[source++];
  }
  return reshape(x, shape);
}

Value MoveAxis::expand(Value x) const {
  const Index source = resolve_axis(from, x.rank());
  const Index target = resolve_axis(to, x.rank());
  const Dims others = other_axes({source}, x.rank());
  return transpose(x, others.first(target) + Dims{source} + others.from(target));
}

Value ReverseAxes::expand(Value x) const {
  Dims order = Dims::range(0, x.rank());
  std::reverse(order.begin(), order.end());
  return transpose(x, order);
}

Value BroadcastWith::expand(Value x, Value shape) const {
  return broadcast(x, broadcast_shapes(x.shape(), to_dims(shape)));
}

Value Tile::expand(Value x, Value repeats) const {
  const Dims counts = with_rank(to_dims(repeats), x.rank());
  x = reshape(x, with_rank(x.shape(), counts.size()));
  for (Index axis = 0; axis < counts.size(); ++axis) {
    if (counts[axis] == 1) continue;
    const Shape shape = x.shape();
    const Shape opened = shape.first(axis) + Shape{1} + shape.from(axis);
    x = broadcast(reshape(x, opened), opened.with(axis, counts[axis]));
    x = reshape(x, shape.with(axis, shape[axis] * counts[axis]));
  }
  return x;
}

Value SliceBetween::expand(Value x, Value starts, Value ends, Value axes, Value steps) const {
  const Dims begins = to_dims(starts);
  const Dims limits = to_dims(ends);
  const Dims along = to_axes(axes, x.rank(), Dims::range(0, begins.size()));
  const Dims strides = steps ? to_dims(steps) : Dims::filled(begins.size(), 1);
  require(limits.size() == begins.size() && along.size() == begins.size() &&
              strides.size() == begins.size(),
          "starts {}, ends {}, axes {} and steps {} differ in length", begins, limits, along,
          strides);
  for (Index i = 0; i < along.size(); ++i) {
    x = python_slice(x, along[i], begins[i], limits[i], strides[i]);
  }
  return x;
}

Value StridedSlice::expand(Value x, Value starts, Value ends, Value steps) const {
  const Dims begins = to_dims(starts);
  const Dims limits = to_dims(ends);
  const Dims strides = steps ? to_dims(steps) : Dims::filled(begins.size(), 1);
  require(limits.size() == begins.size() && strides.size() == begins.size(),
          "starts {}, ends {} and steps {} differ in length", begins, limits, strides);
  const auto is = [](const Dims& mask, Index i) { return i < mask.size() && mask[i] != 0; };
  Index spare = x.rank();
  for (Index i = 0; i < begins.size(); ++i) spare -= is(ellipsis, i) || is(new_axis, i) ? 0 : 1;
  require(spare >= 0, "too many bounds for {}", x.shape());

  constexpr Index kFar = kMaxTensorBytes;
  Shape shape;
  Index axis = 0;
  for (Index i = 0; i < begins.size(); ++i) {
    if (is(ellipsis, i)) {
      for (; spare > 0; --spare) shape.push_back(x.shape()[axis++]);
    } else if (is(new_axis, i)) {
      shape.push_back(1);
    } else if (is(single, i)) {
      const Index at = is(open_start, i) ? 0 : begins[i];
      x = slice(x, axis, at < 0 ? at + x.shape()[axis] : at, 1);
      ++axis;
    } else {
      const Index far = strides[i] > 0 ? kFar : -kFar;
      x = python_slice(x, axis, is(open_start, i) ? -far : begins[i],
                       is(open_end, i) ? far : limits[i], strides[i]);
      shape.push_back(x.shape()[axis++]);
    }
  }
  return reshape(x, shape + x.shape().from(axis));
}

Value AlongChannels::expand(Value parameter, Value x) const {
  if (x.rank() < 2 || parameter.shape() != Shape{x.shape()[1]}) return parameter;
  return reshape(parameter, Shape::filled(x.rank(), 1).with(1, parameter.size()));
}

Value PlaceAxes::expand(Value x, Value axes, Value rank) const {
  Shape shape = Shape::filled(to_integer(rank), 1);
  require(axes.size() >= x.rank(), "axes {} do not fit {}", to_dims(axes), x.shape());
  const Dims places = to_axes(axes, shape.size(), {});
  for (Index axis = 0; axis < x.rank(); ++axis) shape[places[axis]] = x.shape()[axis];
  return reshape(x, shape);
}

Values Split::expand(Value x, Value lengths) const {
  const Index along = resolve_axis(axis, x.rank());
  const Index extent = x.shape()[along];
  std::vector<Index> counts(parts, ceil_div(extent, parts));
  counts.back() = extent - (parts - 1) * counts.front();
  if (lengths) counts = to_integers(lengths);
  require(std::ssize(counts) == parts, "{} lengths for {} outputs", counts.size(), parts);

  if (const auto rest = std::ranges::find(counts, -1); rest != counts.end()) {
    *rest = extent - 1 - std::accumulate(counts.begin(), counts.end(), Index{0});
  }

  Values results;
  Index start = 0;
  for (const Index count : counts) {
    results.push_back(slice(x, along, start, count));
    start += count;
  }
  require(start == extent, "the lengths add up to {}, but axis {} has {}", start, axis, extent);
  return results;
}

Value PadBy::expand(Value x, Value fill, Value amounts, Value axes) const {
  const Dims along = to_axes(axes, x.rank(), Dims::range(0, x.rank()));
  const std::vector<Index> pads = to_integers(amounts);
  require(std::ssize(pads) == 2 * along.size(), "{} pads for {} axes", pads.size(), along.size());

  Dims before = Dims::filled(x.rank(), 0);
  Dims after = before;
  const auto amount = [&](Index i) {
    return std::clamp(pads[i], -kMaxTensorBytes, kMaxTensorBytes);
  };
  for (Index i = 0; i < along.size(); ++i) {
    before[along[i]] = std::max<Index>(amount(i), 0);
    after[along[i]] = std::max<Index>(amount(along.size() + i), 0);
  }
  // A crop may reach into the constant padding at the other end. The other modes see only what is
  // left after it.
  if (mode == Mode::constant) x = pad(x, before, after, fill ? fill : literal(x, 0));
  for (Index i = 0; i < along.size(); ++i) {
    const Index lead = before[along[i]] - amount(i);
    const Index trail = after[along[i]] - amount(along.size() + i);
    x = slice(x, along[i], lead, x.shape()[along[i]] - lead - trail);
  }
  if (mode == Mode::constant) return x;

  for (const Index axis : along) {
    if (before[axis] + after[axis] == 0) continue;
    const Index extent = x.shape()[axis];
    require(extent > 0, "axis {} is empty, so there is nothing to pad it with", axis);
    const Tensor sources({DType::i64, {before[axis] + extent + after[axis]}});
    for (Index i = -before[axis]; Index & source : sources.values<Index>()) {
      source = padded_source(mode, i++, extent);
    }
    x = make(Gather{axis}, {x, x.graph().constant(sources)});
  }
  return x;
}

}  // namespace bitmill

#include "ops/patches.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/reduction.h"
#include "ops/resize.h"
#include "ops/shaping.h"

namespace bitmill {
namespace {

/// From [N, spatial..., C] to [N, out..., kernel..., C].
Value windows_of(Value x, const Geometry& geometry, double fill) {
  Dims after = geometry.after;
  Dims outputs;
  Dims taps;
  for (Index i = 0; i < geometry.rank(); ++i) {
    after[i] = std::max<Index>(
        geometry.source(i, geometry.output[i] - 1, geometry.kernel[i] - 1) + 1 - geometry.input[i],
        0);
    outputs.push_back(1 + 2 * i);
    taps.push_back(2 + 2 * i);
  }
  x = pad(x, Dims{0} + geometry.before + Dims{0}, Dims{0} + after + Dims{0}, literal(x, fill));
  for (Index i = 0; i < geometry.rank(); ++i) {
    x = make(Unfold{outputs[i], geometry.output[i], geometry.strides[i], geometry.kernel[i],
                    geometry.dilations[i]},
             {x});
  }
  return transpose(x, Dims{0} + outputs + taps + Dims{x.rank() - 1});
}

/// The least of `places` at which `windows` reach their maximum along `axes`.
Value first_maximum(Value windows, Value places, const Dims& axes) {
  const Value misses = less(windows, reduce(Reducer::max, windows, axes));
  const Value first = reduce(Reducer::min, where(misses, math::kInfinity, places), axes);
  return reshape(first, first.shape().pick(other_axes(axes, first.rank())));
}

/// Each output's inputs along one axis, the last repeated as needed, and their weights in a mean.
std::pair<Value, Value> adaptive_taps(Graph& graph, Index from, Index to) {
  require(from > 0 && to > 0 && to <= kMaxTensorBytes / from, "cannot pool {} elements into {}",
          from, to);
  const Index taps = ceil_div(from, to) + (from % to == 0 ? 0 : 1);
  const Tensor sources({DType::i64, {to, taps}});
  const Tensor weights({DType::f32, sources.shape()});
  for (Index i = 0; i < to * taps; ++i) {
    const Interval inputs{i / taps * from / to, ceil_div((i / taps + 1) * from, to)};
    sources.data<Index>()[i] = std::min(inputs.begin + i % taps, inputs.end - 1);
    weights.data<float>()[i] = i % taps < inputs.size() ? 1 / static_cast<float>(inputs.size()) : 0;
  }
  return {graph.constant(sources), graph.constant(weights)};
}

}  // namespace

Value Patches::expand(Value x) const {
  const Value windows = windows_of(x, window.resolve(x.shape(), kernel), 0);
  return reshape(windows,
                 windows.shape().first(x.rank() - 1) + Shape{kernel.product() * x.shape().back()});
}

// Each element goes where `Patches` would have taken it from. One spare place takes the padding's.
Value AddPatches::expand(Value x, Value extents, Value kernel) const {
  const Shape picture = Shape{1} + to_dims(extents) + Shape{1};
  const Geometry geometry = window.resolve(picture, to_dims(kernel));
  const Index pixels = picture.product();
  const Index taps = geometry.kernel.product();
  const Index windows = geometry.output.product();
  require(x.rank() >= 2 && x.shape().back() == windows && x.shape()[x.rank() - 2] % taps == 0,
          "{} does not hold {} windows of {}", x.shape(), windows, geometry.kernel);
  const Shape planes = x.shape().first(x.rank() - 2) + Shape{x.shape()[x.rank() - 2] / taps};
  const Value sources =
      windows_of(counting(x.graph(), picture), geometry, static_cast<double>(pixels));
  const Value places =
      reshape(transpose(reshape(sources, {windows, taps}), {1, 0}), {taps * windows});
  const Shape updates = planes + places.shape();
  const Value sums =
      make(ScatterElements{-1, Reducer::sum}, {broadcast(literal(x, 0), planes + Shape{pixels + 1}),
                                               broadcast(places, updates), reshape(x, updates)});
  return reshape(slice(sums, planes.size(), 0, pixels), planes + geometry.input);
}

Value PoolIndices::expand(Value x) const {
  const Value pixels = channels_last(x);
  const Geometry geometry = pool.window.resolve(pixels.shape(), pool.kernel);
  const Value plane = counting(x.graph(), Shape{1} + geometry.input + Shape{1});
  Value places = channels_first(first_maximum(windows_of(pixels, geometry, -math::kInfinity),
                                              windows_of(plane, geometry, math::kInfinity),
                                              Dims::range(x.rank() - 1, 2 * x.rank() - 3)));
  if (column_major) {
    Shape reversed = geometry.input;
    std::reverse(reversed.begin(), reversed.end());
    places = make(
        Gather{0},
        {reshape(make(ReverseAxes{}, {counting(x.graph(), reversed)}), {plane.size()}), places});
  }
  places = places + counting(x.graph(), x.shape().first(2) + Shape::filled(geometry.rank(), 1)) *
                        plane.size();
  return function_of<fn::Mod>(places, x.shape().from(resolve_axis(first_axis, x.rank())).product());
}

Values AdaptivePool::expand(Value x, Value extents) const {
  const Dims output = to_dims(extents);
  require(output.size() == x.rank() - 2, "cannot pool {} to {}", x.shape(), output);
  if (reducer == Reducer::mean && output.product() == 1) {
    return {reduce(reducer, x, Dims::range(1, x.rank() - 1))};
  }
  Value places = counting(x.graph(), x.shape().with(0, 1).with(x.rank() - 1, 1));
  Dims tap_axes;
  for (Index i = 0; i < output.size(); ++i) {
    const Index axis = 1 + i + tap_axes.size();
    const auto [sources, weights] = adaptive_taps(x.graph(), x.shape()[axis], output[i]);
    if (reducer == Reducer::mean) {
      x = make(Resample{axis}, {x, sources, weights});
      continue;
    }
    x = make(Gather{axis}, {x, sources});
    places = make(Gather{axis}, {places, sources});
    tap_axes.push_back(axis + 1);
  }
  if (reducer == Reducer::mean) return {x};
  places = first_maximum(x, places, tap_axes);
  return {reshape(reduce(reducer, x, tap_axes), places.shape()), places};
}

}  // namespace bitmill

#include "ops/sampling.h"

#include <cmath>

#include "ops/convolution.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/product.h"
#include "ops/resize.h"
#include "ops/shaping.h"

namespace bitmill {
namespace {

/// Some pixels along one axis, with their weights.
using Taps = std::vector<std::pair<Index, float>>;

/// Adds to `sums` the pixels that one tap from each axis picks out, times the taps' weights.
void add_taps(const float* picture, std::span<const Taps> axes, const Index* strides, float weight,
              std::span<float> sums) {
  if (axes.empty()) {
    for (float& sum : sums) sum += weight * *picture++;
    return;
  }
  for (const auto& [index, share] : axes[0]) {
    add_taps(picture + index * *strides, axes.subspan(1), strides + 1, weight * share, sums);
  }
}

/// `x` folded into [low, high] by mirrors at both ends.
float reflect(float x, float low, float high) {
  const float range = high - low;
  if (range == 0) return low;
  const float phase = std::fmod(std::abs(x - low), 2 * range);
  return low + (phase > range ? 2 * range - phase : phase);
}

void grid_taps(const GridSample& op, float coordinate, Index extent, Taps& taps) {
  const auto last = static_cast<float>(extent - 1);
  const float margin = op.align_corners ? 0 : 0.5F;
  const float place = (coordinate + 1) / 2 * (last + 2 * margin) - margin;
  const auto add = [&](float at, double weight) {
    if (op.outside == GridSample::Outside::reflection) at = reflect(at, -margin, last + margin);
    if (op.outside != GridSample::Outside::zeros) at = std::clamp(at, 0.F, last);
    if (at >= 0 && at <= last) taps.emplace_back(static_cast<Index>(at), weight);
  };
  taps.clear();
  if (op.filter == GridSample::Filter::nearest) return add(std::rint(place), 1);
  const bool is_cubic = op.filter == GridSample::Filter::cubic;
  const float below = std::floor(place);
  for (int i = is_cubic ? -1 : 0; i <= (is_cubic ? 2 : 1); ++i) {
    const float distance = static_cast<float>(i) - (place - below);
    add(below + static_cast<float>(i),
        is_cubic ? cubic_weight(distance, -0.75) : 1 - std::abs(distance));
  }
}

void deformed_taps(float place, Index extent, bool fades_out, Taps& taps) {
  const auto last = static_cast<float>(extent - 1);
  taps.clear();
  if (!fades_out && !(place >= 0 && place < last + 1)) return;
  if (!fades_out) place = std::min(place, last);
  for (const float at : {std::floor(place), std::floor(place) + 1}) {
    if (at >= 0 && at <= last) taps.emplace_back(static_cast<Index>(at), 1 - std::abs(place - at));
  }
}

}  // namespace

void require_pixels(Value x) {
  require_float32(x);
  require(x.rank() >= 3 && !x.shape().slice(1, x.rank() - 1).contains(0),
          "{} is not a batch of pictures", x.shape());
}

TensorType GridSample::infer(Value x, Value grid) const {
  require_pixels(x);
  require_float32(grid);
  require(grid.rank() == x.rank() && grid.shape()[0] == x.shape()[0] &&
              grid.shape().back() == x.rank() - 2,
          "grid {} does not fit the input", grid.shape());
  return {DType::f32, grid.shape().with(x.rank() - 1, x.shape().back())};
}

void GridSample::evaluate(const Tensor& x, const Tensor& grid, const Tensor& y) const {
  const Index rank = x.rank() - 2;
  const Index channels = x.shape().back();
  const Index points = grid.size() / rank;
  const Dims strides = Layout::dense(x.shape()).strides;
  std::vector<Taps> axes(rank);
  std::ranges::fill(y.values<float>(), 0);
  for (Index point = 0; point < points; ++point) {
    for (Index axis = 0; axis < rank; ++axis) {
      grid_taps(*this, grid.data<float>()[(point + 1) * rank - 1 - axis], x.shape()[1 + axis],
                axes[axis]);
    }
    const float* picture = x.data<float>() + point / (points / x.shape()[0]) * strides[0];
    add_taps(picture, axes, strides.begin() + 1, 1,
             y.values<float>().subspan(point * channels, channels));
  }
}

Value AffineGrid::expand(Value theta, Value shape) const {
  const Dims extents = to_dims(shape);
  require(extents.size() > 2, "{} is not the shape of a batch of pictures", extents);
  const Shape spatial = extents.from(2);
  Values coordinates{broadcast(literal(theta, 1), spatial + Shape{1})};
  for (Index axis = 0; axis < spatial.size(); ++axis) {
    const Value index = convert(positions(coordinates.back(), axis), theta.dtype());
    const Value place = align_corners ? index * 2 / std::max<Index>(spatial[axis] - 1, 1)
                                      : (index * 2 + 1) / spatial[axis];
    coordinates.insert(coordinates.begin(), broadcast(place - 1, spatial + Shape{1}));
  }
  const Value points =
      reshape(make(Concat{-1}, coordinates), {spatial.product(), spatial.size() + 1});
  return reshape(make(MatMul{}, {points, TransposeMatrices{}.expand(theta)}),
                 extents.first(1) + spatial + Shape{spatial.size()});
}

TensorType DeformedWindows::infer(Value x, Value offsets) const {
  require_pixels(x);
  require_float32(offsets);
  const Shape windows = x.shape().first(1) + window.resolve(x.shape(), kernel).output;
  const Index runs = with_rank(offsets.shape(), 1).back() / (kernel.product() * kernel.size());
  require(runs > 0 && x.shape().back() % runs == 0 &&
              offsets.shape() == windows + Shape{runs * kernel.product() * kernel.size()},
          "offsets {} do not fit {} windows of {}", offsets.shape(), windows, kernel);
  return {DType::f32, {windows[0], windows.from(1).product(), kernel.product(), x.shape().back()}};
}

void DeformedWindows::evaluate(const Tensor& x, const Tensor& offsets, const Tensor& y) const {
  const Geometry geometry = window.resolve(x.shape(), kernel);
  const Index rank = geometry.rank();
  const Index runs = offsets.shape().back() / (kernel.product() * rank);
  const Index run_length = x.shape().back() / runs;
  const Dims from = Layout::dense(x.shape()).strides;
  const Dims to = Layout::dense(y.shape()).strides;
  const float* offset = offsets.data<float>();
  std::vector<Taps> axes(rank);
  std::ranges::fill(y.values<float>(), 0);
  for_each_index(y.shape().first(2) + Shape{runs, kernel.product()}, [&](const Dims& i) {
    const Dims output = index_at(i[1], geometry.output);
    const Dims tap = index_at(i[3], kernel);
    for (Index axis = 0; axis < rank; ++axis) {
      deformed_taps(static_cast<float>(geometry.source(axis, output[axis], tap[axis])) + *offset++,
                    geometry.input[axis], fades_out, axes[axis]);
    }
    add_taps(x.data<float>() + i[0] * from[0] + i[2] * run_length, axes, from.begin() + 1, 1,
             y.values<float>().subspan(dot({i[0], i[1], i[3], i[2] * run_length}, to), run_length));
  });
}

Value DeformableConvolution::expand(Value x, Value weights, Value offsets, Value mask) const {
  require(weights.rank() == x.rank() && x.rank() > 2, "weights {} do not fit {}", weights.shape(),
          x.shape());
  const Dims kernel = weights.shape().from(2);
  Value taps = make(DeformedWindows{window, kernel, fades_out}, {x, offsets});
  if (mask) {
    const Shape shape = taps.shape();
    const Index runs = offsets.shape().back() / (shape[2] * kernel.size());
    const Value factors =
        transpose(reshape(mask, {shape[0], shape[1], runs, shape[2], 1}), {0, 1, 3, 2, 4});
    taps = reshape(split_axis(taps, 3, shape[3] / runs) * factors, shape);
  }
  const Value y =
      make(Convolution{{}, groups},
           {taps, reshape(weights, weights.shape().first(2) + Shape{1, kernel.product()})});
  return reshape(y, offsets.shape().with(x.rank() - 1, weights.shape()[0]));
}

}  // namespace bitmill

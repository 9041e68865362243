#include "ops/sampling.h"

#include <cmath>

#include "ops/indexing.h"
#include "ops/notation.h"
#include "ops/resize.h"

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

/// The samples of one bin along one axis. Those more than a pixel outside count as zeros.
void bin_taps(float start, float size, Index samples, Index extent, Taps& taps) {
  const auto last = static_cast<float>(extent - 1);
  const auto count = static_cast<float>(samples);
  taps.clear();
  for (Index i = 0; i < samples; ++i) {
    const float wanted = start + (static_cast<float>(i) + 0.5F) * size / count;
    if (!(wanted >= -1 && wanted <= last + 1)) continue;
    const float place = std::clamp(wanted, 0.F, last);
    const float below = std::floor(place);
    taps.emplace_back(static_cast<Index>(below), (1 - (place - below)) / count);
    if (below < last) taps.emplace_back(static_cast<Index>(below) + 1, (place - below) / count);
  }
}

void require_pixels(Value x) {
  require_float32(x);
  require(x.rank() >= 3 && !x.shape().slice(1, x.rank() - 1).contains(0),
          "{} is not a batch of pictures", x.shape());
}

}  // namespace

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

TensorType RoiAlign::infer(Value x, Value regions, Value sample_of_region) const {
  require_pixels(x);
  require_float32(regions);
  require(x.rank() == 4 && regions.shape() == Shape{sample_of_region.size(), 4},
          "regions {} do not fit the other inputs", regions.shape());
  return {DType::f32, Shape{regions.shape()[0]} + bins + Shape{x.shape().back()}};
}

void RoiAlign::evaluate(const Tensor& x, const Tensor& regions, const Tensor& sample_of_region,
                        const Tensor& y) const {
  constexpr Index kMostSamples = 1 << 16;
  const Index channels = x.shape().back();
  const Dims strides = Layout::dense(x.shape()).strides;
  std::array<Taps, 2> axes;
  std::span<float> rest = y.values<float>();
  std::ranges::fill(rest, 0);
  for_each_index(y.shape().first(3), [&](const Dims& index) {
    for (const Index axis : {0, 1}) {
      const float* ends = regions.data<float>() + 4 * index[0] + 1 - axis;
      const float start = ends[0] * scale - (half_pixel ? 0.5F : 0);
      const float length = (ends[2] - ends[0]) * scale;
      const float size =
          (half_pixel ? length : std::max(length, 1.F)) / static_cast<float>(bins[axis]);
      const Index count = samples > 0 ? samples : narrow<Index>(std::ceil(size));
      require(count <= kMostSamples, "region {} is too large", index[0]);
      bin_taps(start + static_cast<float>(index[1 + axis]) * size, size, count, x.shape()[1 + axis],
               axes[axis]);
    }
    const float* picture =
        x.data<float>() + read_index(sample_of_region, index[0], x.shape()[0]) * strides[0];
    add_taps(picture, axes, strides.begin() + 1, 1, rest.first(channels));
    rest = rest.subspan(channels);
  });
}

}  // namespace bitmill

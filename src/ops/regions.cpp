#include "ops/regions.h"
#include <cmath>
#include "ops/indexing.h"
#include "ops/notation.h"
#include "ops/sampling.h"

namespace bitmill {
namespace {

constexpr Index kMostSamples = 1 << 16;

/// The places at which one bin reads one axis of a picture.
struct Line {
  /// Two neighbours, as offsets in memory, and the second's weight.
  struct Sample {
    Index low;
    Index high;
    float share;
  };

  Index extent;
  Index stride;
  std::vector<Sample> samples;

  float last() const { return static_cast<float>(extent - 1); }

  /// A place up to `margin` outside counts as on the edge. One further out is left out.
  void add(float place, float margin) {
    if (!(place >= -margin && place <= last() + margin)) return;
    place = std::clamp(place, 0.F, last());
    const auto low = static_cast<Index>(place);
    samples.push_back(
        {low * stride, std::min(low + 1, extent - 1) * stride, place - static_cast<float>(low)});
  }

  void add_pixels(float start, float end) {
    for (Index i = std::max<Index>(narrow<Index>(std::floor(start)), 0);
         i < std::min(narrow<Index>(std::ceil(end)), extent); ++i) {
      samples.push_back({i * stride, i * stride, 0});
    }
  }

  /// Point `index` of `count` that run from `start` to `end`, which are shares of the axis.
  void add_point(float start, float end, Index index, Index count) {
    const float step = (end - start) * last() / static_cast<float>(count - 1);
    add(count > 1 ? start * last() + static_cast<float>(index) * step : (start + end) / 2 * last(),
        1e-4F);
  }
};

/// One bin of one region. Axis 0 runs down, and axis 1 across.
struct Bin {
  const float* picture;
  const float* corners;
  std::array<Line, 2> lines;
  Dims index;                ///< The region, and the bin along each axis.
  std::span<float> results;  ///< Zeros at first.

  float start(Index axis) const { return corners[1 - axis]; }
  float end(Index axis) const { return corners[3 - axis]; }
  float place(Index axis) const { return static_cast<float>(index[1 + axis]); }
  Index sample_count() const { return std::ssize(lines[0].samples) * std::ssize(lines[1].samples); }
  void clear() {
    for (Line& line : lines) line.samples.clear();
  }

  /// For each sample, result[i] = merge(result[i], four weighted pixels of channel first + i *
  /// step).
  void read(std::span<float> some, Index first, Index step, auto&& merge) const {
    for (const Line::Sample& row : lines[0].samples) {
      for (const Line::Sample& column : lines[1].samples) {
        const std::array weights = {(1 - row.share) * (1 - column.share),
                                    (1 - row.share) * column.share, row.share * (1 - column.share),
                                    row.share * column.share};
        const float* x = picture + first;
        for (float& y : some) {
          y = merge(y, weights[0] * x[row.low + column.low], weights[1] * x[row.low + column.high],
                    weights[2] * x[row.high + column.low], weights[3] * x[row.high + column.high]);
          x += step;
        }
      }
    }
  }

  void add_samples(std::span<float> some, Index first, Index step, Index divisor) const {
    read(some, first, step, [share = 1 / static_cast<float>(divisor)](float y, auto... terms) {
      return y + (... + terms) * share;
    });
  }

  void take_largest_sample() const {
    read(results, 0, 1, [](float y, auto... terms) { return std::max(y, (... + terms)); });
  }
};

TensorType binned(Value x, Value regions, Value owners, const Dims& bins, Index channels) {
  require_pixels(x);
  require_float32(regions);
  require(x.rank() == 4 && bins.size() == 2 && regions.shape() == Shape{owners.size(), 4},
          "regions {} in bins of {} do not fit the other inputs", regions.shape(), bins);
  return {DType::f32, Shape{owners.size()} + bins + Shape{channels}};
}

void for_each_bin(const Tensor& x, const Tensor& regions, const Tensor& owners, const Tensor& y,
                  auto&& visit) {
  const Dims strides = Layout::dense(x.shape()).strides;
  std::span<float> rest = y.values<float>();
  std::ranges::fill(rest, 0);
  Bin bin{nullptr, nullptr, {Line{x.shape()[1], strides[1]}, Line{x.shape()[2], strides[2]}}};
  for_each_index(y.shape().first(3), [&](const Dims& index) {
    bin.picture = x.data<float>() + read_index(owners, index[0], x.shape()[0]) * strides[0];
    bin.corners = regions.data<float>() + 4 * index[0];
    bin.index = index;
    bin.results = rest.first(y.shape().back());
    bin.clear();
    visit(bin);
    rest = rest.subspan(y.shape().back());
  });
}

void pool_parts(const PositionSensitivePool& op, Bin& bin) {
  for_each_index(op.parts, [&](const Dims& part) {
    bin.clear();
    for (const Index axis : {0, 1}) {
      const float size =
          (bin.end(axis) - bin.start(axis)) * op.scale / static_cast<float>(op.parts[axis]);
      const float start = bin.start(axis) * op.scale + static_cast<float>(part[axis]) * size;
      bin.lines[axis].add_point(start, start + size, bin.index[1 + axis], op.bins);
    }
    bin.add_samples(bin.results, (part[0] * op.parts[1] + part[1]) * op.depth, 1,
                    op.parts.product());
  });
}

/// For the results of one class, whose region is moved by `shift` times its sides.
void pool_class(const PositionSensitivePool& op, Bin& bin, Interval results,
                std::array<float, 2> shift) {
  bin.clear();
  for (const Index axis : {0, 1}) {
    const float start = std::round(bin.start(axis)) * op.scale;
    const float side = std::max((std::round(bin.end(axis)) + 1) * op.scale - start, 0.1F);
    const float size = side / static_cast<float>(op.bins);
    if (op.mode == PositionSensitivePool::Mode::pixels) {
      bin.lines[axis].add_pixels(start + bin.place(axis) * size,
                                 start + (bin.place(axis) + 1) * size);
      continue;
    }
    const float first = start - 0.5F + bin.place(axis) * size + shift[axis] * side;
    for (Index i = 0; i < op.parts[axis]; ++i) {
      bin.lines[axis].add(first + static_cast<float>(i) * size / static_cast<float>(op.parts[axis]),
                          0.5F);
    }
  }
  bin.add_samples(bin.results.subspan(results.begin, results.size()),
                  (results.begin * op.bins + bin.index[1]) * op.bins + bin.index[2],
                  op.bins * op.bins, bin.sample_count());
}

}  // namespace

TensorType RoiAlign::infer(Value x, Value regions, Value owners) const {
  return binned(x, regions, owners, bins, with_rank(x.shape(), 1).back());
}

void RoiAlign::evaluate(const Tensor& x, const Tensor& regions, const Tensor& owners,
                        const Tensor& y) const {
  for_each_bin(x, regions, owners, y, [&](Bin& bin) {
    Index total = 1;  // Samples that fall outside count as zeros.
    for (const Index axis : {0, 1}) {
      const float length = (bin.end(axis) - bin.start(axis)) * scale;
      const float size =
          (half_pixel ? length : std::max(length, 1.F)) / static_cast<float>(bins[axis]);
      const float start =
          bin.start(axis) * scale - (half_pixel ? 0.5F : 0) + bin.place(axis) * size;
      const Index count =
          samples > 0 ? samples : std::max<Index>(narrow<Index>(std::ceil(size)), 0);
      require(count <= kMostSamples, "region {} is too large", bin.index[0]);
      for (Index i = 0; i < count; ++i) {
        bin.lines[axis].add(
            start + (static_cast<float>(i) + 0.5F) * size / static_cast<float>(count), 1);
      }
      total *= count;
    }
    if (mode == Mode::mean) return bin.add_samples(bin.results, 0, 1, total);
    if (mode == Mode::max) return bin.take_largest_sample();
    if (total > 0 && bin.sample_count() == total) std::ranges::fill(bin.results, -math::kInfinity);
    bin.read(bin.results, 0, 1, [](auto... terms) { return std::max({terms...}); });
  });
}

TensorType RoiPool::infer(Value x, Value regions, Value owners) const {
  return binned(x, regions, owners, bins, with_rank(x.shape(), 1).back());
}

void RoiPool::evaluate(const Tensor& x, const Tensor& regions, const Tensor& owners,
                       const Tensor& y) const {
  for_each_bin(x, regions, owners, y, [&](Bin& bin) {
    for (const Index axis : {0, 1}) {
      if (bilinear) {
        bin.lines[axis].add_point(bin.start(axis), bin.end(axis), bin.index[1 + axis], bins[axis]);
        continue;
      }
      const float start = std::round(bin.start(axis) * scale);
      const float size = std::max(std::round(bin.end(axis) * scale) - start + 1, 1.F) /
                         static_cast<float>(bins[axis]);
      bin.lines[axis].add_pixels(start + std::floor(bin.place(axis) * size),
                                 start + std::ceil((bin.place(axis) + 1) * size));
    }
    if (bin.sample_count() > 0) std::ranges::fill(bin.results, -math::kInfinity);
    bin.take_largest_sample();
  });
}

TensorType PositionSensitivePool::infer(Value x, Value regions, Value owners, Value offsets) const {
  const TensorType type = binned(x, regions, owners, {bins, bins}, depth);
  require(parts.size() == 2 &&
              std::ranges::all_of(parts, [](Index n) { return n > 0 && n <= kMostSamples; }),
          "a bin cannot have {} parts", parts);
  const Shape channels = Shape{depth} + (mode == Mode::bilinear ? parts : Shape{bins, bins});
  require(x.shape().back() == channels.product(), "expected {} channels, found {}",
          channels.product(), x.shape().back());
  if (!offsets) return type;
  require_float32(offsets);
  const Shape& shape = offsets.shape();
  require(shape.size() == 4 && shape[0] == owners.size() && !shape.from(1).contains(0) &&
              shape[1] % 2 == 0 && depth % (shape[1] / 2) == 0,
          "offsets {} do not fit the other inputs", shape);
  return type;
}

void PositionSensitivePool::evaluate(const Tensor& x, const Tensor& regions, const Tensor& owners,
                                     const Tensor& offsets, const Tensor& y) const {
  for_each_bin(x, regions, owners, y, [&](Bin& bin) {
    if (mode == Mode::bilinear) return pool_parts(*this, bin);
    if (offsets.raw() == nullptr) return pool_class(*this, bin, {0, depth}, {});
    const Layout cells = Layout::dense(offsets.shape());
    for (Index classes = cells.shape[1] / 2, k = 0; k < classes; ++k) {
      const float* shift =
          offsets.data<float>() + dot({bin.index[0], 2 * k, bin.index[1] * cells.shape[2] / bins,
                                       bin.index[2] * cells.shape[3] / bins},
                                      cells.strides);
      pool_class(*this, bin, share_of(depth, classes, k), {shift[cells.strides[1]], shift[0]});
    }
  });
}

}  // namespace bitmill

// Depthwise convolution and pooling.
#include <optional>

#include "cpu/convolution.h"
#include "cpu/copy.h"
#include "cpu/epilogue.h"

namespace bitmill::cpu {
namespace {

/// A task is a run of pixels by a block of channels, narrow enough that the rows of input under the
/// window stay in the L1 cache.
class WindowStep {
 public:
  /// A pool if `pool` is given, and otherwise a convolution with `weights` [kernel..., channels].
  WindowStep(const Lowering& lowering, const Geometry& geometry, std::optional<Pool> pool,
             View weights)
      : kernels_(&lowering.kernels),
        reducer_(pool ? std::optional(pool->reducer) : std::nullopt),
        x_(lowering.plan.dense(lowering.input(0))),
        weights_(weights),
        epilogue_(lowering, Epilogue::Tiles::by_channel) {
    const Index last = geometry.rank() - 1;
    const Index channels = x_.shape().back();
    row_ = {.lines = nullptr,
            .line_count = 0,
            .width = geometry.input[last],
            .channels = channels,
            .count = 0,
            .kernel = geometry.kernel[last],
            .stride = geometry.strides[last],
            .dilation = geometry.dilations[last],
            .before = geometry.before[last]};
    width_ = geometry.output[last];
    sample_floats_ = geometry.input.product() * channels;

    for_each_index(geometry.output.first(last), [&](const Dims& index) {
      Row& row = rows_.emplace_back(Row{{std::ssize(taps_), 0}, 1});
      geometry.for_each_tap(index, [&](Index tap, Index line) {
        taps_.push_back({line * row_.width * channels, tap * row_.kernel * channels});
      });
      row.taps.end = std::ssize(taps_);
      for (Index axis = 0; reducer_ == Reducer::mean && axis < last; ++axis) {
        row.divisor *= static_cast<float>(pool->counted_taps(geometry, axis, index[axis]));
      }
    });
    for (Index x = 0; reducer_ == Reducer::mean && x < width_; ++x) {
      divisors_.push_back(static_cast<float>(pool->counted_taps(geometry, last, x)));
    }

    stretches_per_row_ = ceil_div(width_, kStretch);
    stretches_ =
        Partition::at_most(x_.shape()[0] * std::ssize(rows_) * stretches_per_row_, kTaskStretches);
    vectors_ = Partition::at_most(ceil_div(channels, kVector), kBlockVectors);
    lines_ = lowering.plan.reserve_scratch(geometry.kernel.first(last).product() *
                                           Index{sizeof(WindowRow::Line)});
  }

  Index tasks() const { return stretches_.pieces * vectors_.pieces; }

  void operator()(const Frame& frame, Index task) const {
    const auto pixel_of = [&](Index stretch) {
      return stretch / stretches_per_row_ * width_ + stretch % stretches_per_row_ * kStretch;
    };
    const Interval run = stretches_[task / vectors_.pieces];
    compute(frame, {pixel_of(run.begin), pixel_of(run.end)}, task % vectors_.pieces);
  }

  void run_pixels(const Frame& frame, Interval pixels) const {
    for (Index block = 0; block < vectors_.pieces; ++block) compute(frame, pixels, block);
  }

 private:
  /// Rows are cut at multiples of this many outputs, which the kernel takes at once.
  static constexpr Index kStretch = 8;
  static constexpr Index kTaskStretches = 28;
  static constexpr Index kVector = 16;
  static constexpr Index kBlockVectors = 9;

  struct Tap {
    Index input;
    Index weights;
  };
  struct Row {
    Interval taps;
    float divisor;
  };

  void compute(const Frame& frame, Interval pixels, Index block) const {
    const Interval channels{vectors_[block].begin * kVector,
                            std::min(vectors_[block].end * kVector, row_.channels)};
    Index finished = pixels.begin;
    for_each_row_piece(pixels, width_, [&](Index row, Interval outputs) {
      slide(frame, row, outputs, channels);
      const Index end = row * width_ + outputs.end;
      if (end < pixels.end && (end - finished) * channels.size() < kTaskFloats / 4) return;
      epilogue_.apply(frame, {std::exchange(finished, end), end}, channels);
    });
  }

  void slide(const Frame& frame, Index number, Interval outputs, Interval channels) const {
    const float* sample =
        frame.at(x_) + number / std::ssize(rows_) * sample_floats_ + channels.begin;
    const Row& row = rows_[number % std::ssize(rows_)];
    auto* const lines = frame.scratch_at<WindowRow::Line>(lines_);
    for (Index i = 0; i < row.taps.size(); ++i) {
      const Tap& tap = taps_[row.taps.begin + i];
      lines[i] = {sample + tap.input,
                  reducer_ ? nullptr : frame.at(weights_) + tap.weights + channels.begin};
    }
    const Index pixel = number * width_;
    WindowRow job = row_;
    job.lines = lines;
    job.line_count = row.taps.size();
    job.count = channels.size();
    job.outputs = outputs;
    job.out = epilogue_.target(frame) + pixel * job.channels + channels.begin;
    job.finish = epilogue_.finish(frame, pixel, channels.begin);
    job.divisors = divisors_.empty() ? nullptr : divisors_.data();
    job.line_divisor = row.divisor;
    if (reducer_) {
      kernels_->pool(job, *reducer_);
    } else {
      kernels_->depthwise(job);
    }
  }

  const Kernels* kernels_;
  std::optional<Reducer> reducer_;
  View x_;
  View weights_;
  Epilogue epilogue_;
  WindowRow row_{};  ///< What all rows have in common.
  Index width_ = 0;
  Index sample_floats_ = 0;
  std::vector<Tap> taps_;
  std::vector<Row> rows_;  ///< Of one sample's outputs.
  std::vector<float> divisors_;
  Index stretches_per_row_ = 0;
  Partition stretches_;
  Partition vectors_;  ///< Of channels.
  Index lines_ = 0;    ///< In scratch.
};

Bands bands_of(const Lowering& lowering, const Geometry& geometry) {
  return {.input = lowering.plan.unshared_buffer(lowering.input(0)),
          .stride = geometry.strides[0],
          .span = geometry.span(0),
          .before = geometry.before[0]};
}

}  // namespace

void lower_depthwise(const Lowering& lowering, const Geometry& geometry) {
  const Value weights = lowering.input(1);
  const Layout by_tap = weights_by_tap(weights.shape());
  const View packed = lowering.plan.packed(
      weights, "depthwise", weights.size(),
      [copy = Copy(by_tap, Layout::dense(by_tap.shape)), kernels = &lowering.kernels](
          const float* source, float* target) { copy.run(*kernels, source, target); });
  lowering.add_banded_step("depthwise", WindowStep(lowering, geometry, std::nullopt, packed),
                           bands_of(lowering, geometry));
}

void lower_pool(const Lowering& lowering) {
  const Pool& pool = *lowering.group.root->op.as<Pool>();
  const Geometry geometry = pool.window.resolve(lowering.input(0).shape(), pool.kernel);
  lowering.add_banded_step("pool", WindowStep(lowering, geometry, pool, {}),
                           bands_of(lowering, geometry));
}

}  // namespace bitmill::cpu

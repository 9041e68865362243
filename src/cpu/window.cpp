// Depthwise convolution and pooling.
#include <optional>

#include <cstring>
#include "cpu/convolution.h"
#include "cpu/copy.h"
#include "cpu/epilogue.h"

namespace bitmill::cpu {
namespace {

/// A task is a run of pixels by a block of channels, narrow enough that the rows of input under the
/// window stay in the L1 cache.
class WindowStep {
 public:
  /// Either a pool, or a layer with its packed weights.
  WindowStep(const Lowering& lowering, const Geometry& geometry, std::optional<Pool> pool,
             std::optional<Layer> layer, View weights)
      : kernels_(&lowering.kernels),
        reducer_(pool ? std::optional(pool->reducer) : std::nullopt),
        layer_(layer),
        x_(lowering.plan.dense(lowering.input(0))),
        weights_(weights),
        epilogue_(lowering, Epilogue::Tiles::by_channel,
                  {.tile_floats = pool ? 0 : 2 * kTileFloats}) {
    const bool is_integer = layer && layer->is_integer();
    if (is_integer) x_ = lowering.plan.with_slack(x_);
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
      if (is_integer) add_padding_lines(geometry.kernel.first(last).product());
      geometry.for_each_tap(index, [&](Index tap, Index line) {
        const Index input = line * row_.width * channels;
        if (is_integer) {
          taps_[row.taps.begin + tap].input = input;
        } else {
          taps_.push_back({input, tap * row_.kernel * channels});
        }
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
    lines_ = lowering.plan.reserve_scratch((geometry.kernel.first(last).product() + 2) *
                                           Index{sizeof(WindowRow::Line)});
    if (is_integer) {
      padding_ = lowering.plan.reserve_scratch(row_.width * channels);
      weight_sums_ = taps_[rows_[0].taps.end - 1].weights + row_.kernel * channels;
    }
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
  /// The epilogue follows once there are this many results.
  static constexpr Index kTileFloats = 3072;
  /// In place of a line's input. A spare line fills up a bundle, and has weights of zero.
  static constexpr Index kInPadding = -1;
  static constexpr Index kSpare = -2;

  struct Tap {
    Index input;
    Index weights;
  };
  struct Row {
    Interval taps;
    float divisor;
  };

  /// All the lines of an integer window, in whole bundles. They start out in the padding.
  void add_padding_lines(Index count) {
    const Index bundle = layer_->dots().lines;
    for (Index line = 0; line < round_up(count, bundle); ++line) {
      taps_.push_back(
          {line < count ? kInPadding : kSpare, line / bundle * row_.kernel * row_.channels});
    }
  }

  void compute(const Frame& frame, Interval pixels, Index block) const {
    const Interval channels{vectors_[block].begin * kVector,
                            std::min(vectors_[block].end * kVector, row_.channels)};
    const Index longest =
        epilogue_.empty() ? width_
                          : kTileFloats / round_up(channels.size(), kVector) / kStretch * kStretch;
    Index finished = pixels.begin;
    bool has_padding = false;
    for_each_row_piece(pixels, width_, [&](Index row, Interval outputs) {
      WindowRow job = prepare(frame, row, channels, has_padding);
      for (Index first = outputs.begin; first < outputs.end; first += longest) {
        const Matrix out = epilogue_.room(frame, finished, channels);
        job.outputs = {first, std::min(first + longest, outputs.end)};
        job.out = out.at(row * width_, channels.begin);
        job.out_stride = out.row_stride;
        slide(job);
        const Index end = row * width_ + job.outputs.end;
        if (end == pixels.end ||
            (end - finished) * round_up(channels.size(), kVector) >= kTileFloats * 2 / 3) {
          epilogue_.apply(frame, {std::exchange(finished, end), end}, channels, out);
        }
      }
    });
  }

  WindowRow prepare(const Frame& frame, Index number, Interval channels, bool& has_padding) const {
    const Index sample =
        x_.layout.offset + number / std::ssize(rows_) * sample_floats_ + channels.begin;
    const Row& row = rows_[number % std::ssize(rows_)];
    auto* const lines = frame.scratch_at<WindowRow::Line>(lines_);
    WindowRow job = row_;
    job.lines = lines;
    job.line_count = row.taps.size();
    job.count = channels.size();
    job.finish = epilogue_.finish(frame, number * width_, channels.begin);
    job.divisors = divisors_.empty() ? nullptr : divisors_.data();
    job.line_divisor = row.divisor;
    const float* weights = layer_ ? frame.at(weights_) + channels.begin : nullptr;
    if (layer_) layer_->centre(frame, weights + weight_sums_, job.finish);
    for (Index i = 0; i < row.taps.size(); ++i) {
      const Tap& tap = taps_[row.taps.begin + i];
      std::byte* const padding = frame.scratch + padding_;
      if (tap.input == kInPadding && !std::exchange(has_padding, true)) {
        std::memset(padding, job.finish.zero, row_.width * row_.channels);
      }
      lines[i] = {tap.input < 0 ? padding : frame.element(x_, sample + tap.input),
                  layer_ ? weights + tap.weights : nullptr};
    }
    return job;
  }

  void slide(const WindowRow& job) const {
    if (layer_) return layer_->dots().depthwise(job);
    x_.dtype == DType::f32 ? kernels_->pool(job, *reducer_) : kernels_->max_pool_codes(job);
  }

  const Kernels* kernels_;
  std::optional<Reducer> reducer_;
  std::optional<Layer> layer_;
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
  Partition vectors_;      ///< Of channels.
  Index weight_sums_ = 0;  ///< In the weights.
  Index lines_ = 0;        ///< In scratch.
  Index padding_ = 0;      ///< In scratch: a line of zero points.
};

Bands bands_of(const Lowering& lowering, const Geometry& geometry) {
  return {.input = lowering.plan.unshared_buffer(lowering.input(0)),
          .stride = geometry.strides[0],
          .span = geometry.span(0),
          .before = geometry.before[0]};
}

View pack_floats(const Lowering& lowering) {
  const Value weights = lowering.input(1);
  const Layout source = by_tap(Layout::dense(weights.shape()));
  return lowering.plan.packed(
      weights, "depthwise", weights.size(),
      [copy = Copy(source, Layout::dense(source.shape)), kernels = &lowering.kernels](
          const void* plain, float* target) { copy.run(*kernels, plain, target); });
}

/// Words [bundles of lines, taps in a line, channels], and then the sum for each channel.
View pack_codes(const Lowering& lowering, const Layer& layer) {
  const Shape& shape = lowering.input(1).shape();
  const Index channels = shape[0];
  const Index line = shape.back() * channels;
  const Index lines = shape.product() / line;
  const Index bundle = layer.dots().lines;
  const Index words = ceil_div(lines, bundle) * line;
  const Index floats = words + round_up(channels, lowering.kernels.lanes);
  return layer.packed(
      lowering, "depthwise", floats, 1,
      [=, kernels = &lowering.kernels](const std::uint8_t* source, const Layout& layout,
                                       const std::int32_t* zeros, float* target, Index /*task*/) {
        const Tensor taps = codes_by_tap(*kernels, source, layout);
        std::fill(target + words, target + floats, 0);
        for (Index first = 0; first < lines; first += bundle) {
          for (Index tap = 0; tap < line; tap += channels) {
            layer.pack({taps.data<std::uint8_t>() + first * line + tap, line, zeros},
                       std::min(bundle, lines - first), channels,
                       target + first / bundle * line + tap, 0, target + words);
          }
        }
      });
}

}  // namespace

void lower_depthwise(const Lowering& lowering, const Geometry& geometry) {
  const Layer layer(lowering);
  const View weights = layer.is_integer() ? pack_codes(lowering, layer) : pack_floats(lowering);
  lowering.add_banded_step("depthwise",
                           WindowStep(lowering, geometry, std::nullopt, layer, weights),
                           bands_of(lowering, geometry));
}

void lower_pool(const Lowering& lowering) {
  const Pool& pool = *lowering.group.root->op.as<Pool>();
  const Geometry geometry = pool.window.resolve(lowering.input(0).shape(), pool.kernel);
  lowering.add_banded_step("pool", WindowStep(lowering, geometry, pool, std::nullopt, {}),
                           bands_of(lowering, geometry));
}

}  // namespace bitmill::cpu

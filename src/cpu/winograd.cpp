// 3x3 convolution by Winograd's method: a tile of outputs takes one product for each of its points,
// 36 for 4x4 outputs where the direct way takes 144.
#include "cpu/convolution.h"
#include "cpu/epilogue.h"
#include "cpu/product.h"

namespace bitmill::cpu {
namespace {

/// The transformed inputs of one task should stay in the L2 cache while the weights stream by.
constexpr Index kTaskInputFloats = 64 << 10;
/// Fewer tiles than this cannot hide the time to read the weights from memory.
constexpr Index kTilesToHideWeights = 16;
constexpr Index kMostTiles = 54;
/// What a weight costs at least, in multiply-adds: it is read from memory, and takes room there.
constexpr Index kWeightCost = 24;

/// Spaces points by an odd number of cache lines, so that they fall into different cache sets.
Index staggered(Index floats) { return round_up(floats, 32) + 16; }

/// A task transforms a run of tiles, and takes them through a run of panels.
class WinogradStep {
 public:
  WinogradStep(const Lowering& lowering, const Geometry& geometry, Index side)
      : kernels_(&lowering.kernels),
        layer_(lowering),
        transforms_(layer_.is_integer()
                        ? &kernels_->winograd_codes
                        : (side == 2 ? &kernels_->winograd_2 : &kernels_->winograd_4)),
        geometry_(geometry),
        side_(side),
        points_((side + 2) * (side + 2)),
        channels_(lowering.input(0).shape().back()),
        depth_(layer_.words(channels_)),
        filters_(lowering.group.shape().back()),
        panels_(lowering.kernels, points_ * depth_, filters_),
        x_(lowering.plan.dense_rows(lowering.input(0))),
        weights_(layer_.is_integer() ? pack_codes(lowering) : pack_floats(lowering)),
        epilogue_(
            lowering, Epilogue::Tiles::by_channel,
            {.tile_floats = layer_.is_integer() ? 4 * kMostTiles * kernels_->panel_width : 0}),
        grid_{x_.shape()[0], ceil_div(geometry.output[0], side),
              ceil_div(geometry.output[1], side)} {
    const Index threads = lowering.plan.threads();
    const Index fitting = std::clamp<Index>(kTaskInputFloats / (points_ * depth_),
                                            kTilesToHideWeights, kMostTiles * 8 / 9);
    tiles_ = Partition::at_most(grid_.product(), fitting + fitting / 8);
    // Threads share out tiles if there are enough. If not, they share out the weights, and each
    // transforms the inputs for itself.
    if (grid_.product() >= threads * kTilesToHideWeights) {
      tiles_.pieces = round_up(tiles_.pieces, threads);
    }
    filter_runs_ = {panels_.count(),
                    tiles_.pieces % threads == 0 ? 1 : std::min(threads, panels_.count())};

    input_stride_ = staggered(tiles_.longest() * depth_);
    sum_stride_ = staggered(tiles_.longest() * panels_.stride(0));
    inputs_ = lowering.plan.reserve_scratch(points_ * input_stride_ * Index{sizeof(float)});
    sums_ = lowering.plan.reserve_scratch(points_ * sum_stride_ * Index{sizeof(float)});
  }

  Index tasks() const { return tiles_.pieces * filter_runs_.pieces; }

  void operator()(const Frame& frame, Index task) const {
    const Interval tiles = tiles_[task % tiles_.pieces];
    std::array<const void*, kMaxRows> rows;
    for (Index t = 0; t < tiles.size(); ++t) {
      float* const points = frame.scratch_at(inputs_) + t * depth_;
      transforms_->input(frame.start(x_.buffer), input_patch(tiles.begin + t),
                         layer_.zero_point(frame), points, input_stride_, channels_);
      rows[t] = points;
    }

    const Interval run = filter_runs_[task / tiles_.pieces];
    const Segment channels{0, depth_};
    for (Index panel = run.begin; panel < run.end; ++panel) {
      const Index stride = panels_.stride(panel);
      for (Index point = 0; point < points_; ++point) {
        layer_.dots().multiply({
            .rows = rows.data(),
            .row_count = tiles.size(),
            .shift = point * input_stride_ * kWordBytes,
            .segments = &channels,
            .segment_count = 1,
            .panel = frame.at(weights_) + panels_.offset(panel) + point * depth_ * stride,
            .columns = stride,
            .out = frame.scratch_at(sums_) + point * sum_stride_,
            .out_stride = stride,
            .prefetch = {depth_ * stride, 2 * depth_ * stride},
        });
      }
      for_each_row_piece(tiles, grid_[2], [&](Index row, Interval part) {
        write_tiles(frame, part + row * grid_[2],
                    frame.scratch_at(sums_) + (row * grid_[2] + part.begin - tiles.begin) * stride,
                    panel);
      });
    }
  }

 private:
  /// Each panel becomes [points][channels][width].
  View pack_floats(const Lowering& lowering) const {
    const Layout matrix = by_tap(Layout::dense(lowering.input(1).shape()));
    return lowering.plan.packed(
        lowering.input(1), fmt::format("winograd/{}", side_), panels_.floats(),
        [matrix, kernels = kernels_, transform = transforms_->weights, panels = panels_](
            const void* source, float* target) {
          const Index channels = matrix.shape[2];
          for (Index panel = 0; panel < panels.count(); ++panel) {
            const Interval filters = panels.columns(panel);
            const Panels taps(*kernels, 9 * channels, filters.size());
            const Tensor staging({DType::f32, {taps.floats()}});
            taps.pack(source, matrix.sliced(3, filters.begin, filters.size()),
                      staging.data<float>());
            transform(staging.data<float>(), target + panels.offset(panel),
                      channels * panels.stride(panel));
          }
        });
  }

  View pack_codes(const Lowering& lowering) const {
    return layer_.packed(
        lowering, "winograd", panels_.floats(), 1,
        [kernels = kernels_, layer = layer_, panels = panels_, filters = filters_,
         runs = std::vector(9, channels_)](const std::uint8_t* source, const Layout& layout,
                                           const std::int32_t* zeros, float* target,
                                           Index /*task*/) {
          const Tensor matrix = codes_by_tap(*kernels, source, layout);
          const Index depth = layer.words(runs[0]);
          for (Index panel = 0; panel < panels.count(); ++panel) {
            const Panels taps = layer.panels(9 * depth, panels.columns(panel).size());
            const Tensor staging({DType::f32, {taps.floats()}});
            layer.pack(Codes{matrix.data<std::uint8_t>(), filters, zeros}.from(
                           0, panels.columns(panel).begin),
                       runs, taps, 0, staging.data<float>());
            kernels->winograd_codes.weights(staging.data<float>(), target + panels.offset(panel),
                                            depth * panels.stride(panel));
          }
        });
  }

  /// The sample, and the first output row and column.
  std::array<Index, 3> corner_of(Index tile) const {
    const Index row = tile / grid_[2];
    return {row / grid_[1], row % grid_[1] * side_, tile % grid_[2] * side_};
  }

  Patch input_patch(Index tile) const {
    const auto [sample, top, left] = corner_of(tile);
    const Index y = top - geometry_.before[0];
    const Index x = left - geometry_.before[1];
    const auto inside = [&](Index first, Index extent) {
      return Interval{std::max<Index>(-first, 0), std::min(side_ + 2, extent - first)};
    };
    const Dims& strides = x_.layout.strides;
    return {x_.layout.offset + sample * strides[0] + y * strides[1] + x * strides[2], strides[1],
            strides[2], inside(y, geometry_.input[0]), inside(x, geometry_.input[1])};
  }

  /// The tiles lie side by side. Integers go to room in which their rows follow each other.
  void write_tiles(const Frame& frame, Interval tiles, const float* sums, Index panel) const {
    const auto [sample, top, left] = corner_of(tiles.begin);
    const Interval filters = panels_.columns(panel);
    const Index width = geometry_.output[1];
    const Index rows = std::min(side_, geometry_.output[0] - top);
    const Interval pixels = Interval{left, std::min(left + tiles.size() * side_, width)} +
                            (sample * geometry_.output[0] + top) * width;
    Matrix room = epilogue_.room(frame, pixels.begin, filters);
    const Index row_length = layer_.is_integer() ? tiles.size() * side_ : width;
    for (Index pixel = pixels.begin; pixel < pixels.end;
         pixel += side_, sums += panels_.stride(panel)) {
      const Patch patch{0,
                        row_length * room.row_stride,
                        room.row_stride,
                        {0, rows},
                        {0, std::min(side_, pixels.end - pixel)}};
      transforms_->output(sums, sum_stride_, filters.size(), room.at(pixel, filters.begin), patch,
                          epilogue_.finish(frame, pixel, filters.begin));
    }
    for (Index y = 0; y < rows;
         ++y, room.origin += (row_length - width) * room.row_stride * kWordBytes) {
      epilogue_.apply(frame, pixels + y * width, filters, room);
    }
  }

  const Kernels* kernels_;
  Layer layer_;
  const Winograd* transforms_;
  Geometry geometry_;
  Index side_;
  Index points_;
  Index channels_;
  Index depth_;  ///< The words that hold the channels.
  Index filters_;
  Panels panels_;
  View x_;
  View weights_;
  Epilogue epilogue_;
  Shape grid_;  ///< Of tiles: [batch, down, across].
  Partition tiles_;
  Partition filter_runs_;  ///< Of panels.
  Index input_stride_ = 0;
  Index sum_stride_ = 0;
  Index inputs_ = 0;  ///< In scratch: [points][tiles][channels].
  Index sums_ = 0;    ///< In scratch: [points][tiles][one panel's filters].
};

}  // namespace

Index choose_winograd_tile(const Geometry& geometry, Index channels, Index filters) {
  const Dims ones{1, 1};
  if (geometry.kernel != Dims{3, 3} || geometry.strides != ones || geometry.dilations != ones) {
    return 0;
  }

  // In multiply-adds. Transforming one point costs about 8 for each channel or filter, and no less
  // for fewer than 16 of them.
  const Index weights = channels * round_up(filters, 16);
  const Index transform = 8 * (round_up(channels, 16) + round_up(filters, 16));
  Index best = 0;
  Index least = 9 * std::max(geometry.output.product(), kWeightCost) * weights;
  for (const Index side : {2, 4}) {
    const Index tiles = ceil_div(geometry.output[0], side) * ceil_div(geometry.output[1], side);
    const Index cost =
        (side + 2) * (side + 2) * (std::max(tiles, kWeightCost) * weights + tiles * transform);
    if (cost < least) {
      best = side;
      least = cost;
    }
  }
  return best;
}

void lower_winograd(const Lowering& lowering, const Geometry& geometry, Index tile) {
  lowering.add_step(tile == 2 ? "winograd-2x2" : "winograd-4x4",
                    WinogradStep(lowering, geometry, tile));
}

}  // namespace bitmill::cpu

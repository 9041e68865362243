// Steps that combine elements along one axis: softmax, norms, reductions and resampling.
#include "ops/reduction.h"

#include "cpu/feed.h"
#include "ops/normalization.h"
#include "ops/resize.h"

namespace bitmill::cpu {
namespace {

/// A step that maps each row to a row of the same length.
void lower_rows(const Lowering& lowering, std::string_view name, auto kernel) {
  const Feed feed(lowering);
  const Index length = lowering.group.shape().back();
  const auto runs = Partition::by_floats(lowering.group.shape().product() / length, 2 * length);
  Epilogue epilogue(lowering, Epilogue::Tiles::flat);
  lowering.plan.add_step(name, runs.pieces,
                         [=, epilogue = std::move(epilogue)](const Frame& frame, Index task) {
                           const Interval rows = runs[task];
                           const Index first = rows.begin * length;
                           float* const y = epilogue.target(frame) + first;
                           kernel(feed.fetch(frame, length, rows, {0, length}, y),
                                  Tile{y, length, rows.size(), length});
                           epilogue.apply(frame, {first, rows.end * length});
                         });
}

/// A longer reduction goes in blocks, whose results are then reduced. That bounds the rounding
/// error of a sum, and lets threads share it.
constexpr Index kBlockLength = 2048;
/// The input is taken this much at a time.
constexpr Index kRoomFloats = 4096;

/// Reduces each block of the middle axis of [outer, extent, inner], giving [outer, blocks, inner].
/// A task takes some blocks, or some columns of one. A mean is left undivided. For int32,
/// `inner` must be 1.
class BlockReduction {
 public:
  BlockReduction(const Lowering& lowering, Reducer reducer, Feed feed, const Shape& shape)
      : kernels_(&lowering.kernels),
        reduce_rows_(lowering.input(0).dtype() == DType::i32 ? kernels_->reduce_integer_rows
                                                             : kernels_->reduce_rows),
        reducer_(reducer),
        feed_(std::move(feed)),
        split_(shape, 1),
        blocks_(Partition::at_most(split_.extent, kBlockLength)),
        width_(std::min(split_.inner, kRoomFloats / kPartials)),
        strips_(ceil_div(split_.inner, width_)),
        tasks_(Partition::by_floats(split_.outer * blocks_.pieces * strips_,
                                    ceil_div(blocks_.longest() * width_, 4))),
        partials_(lowering.plan.reserve_scratch(kPartials * width_ * Index{sizeof(float)})),
        room_(lowering.plan.reserve_scratch(kRoomFloats * Index{sizeof(float)})) {}

  Shape result_shape() const { return {split_.outer, blocks_.pieces, split_.inner}; }
  Index tasks() const { return tasks_.pieces; }

  /// Returns the positions of `out` that it has written.
  Interval run(const Frame& frame, Index task, float* out) const {
    const Interval units = tasks_[task];
    float* const room = frame.scratch_at(room_);
    if (split_.inner == 1 && blocks_.pieces == 1) {
      for (Index first = units.begin, most = kRoomFloats / split_.extent; first < units.end;
           first += most) {
        const Interval rows{first, std::min(first + most, units.end)};
        reduce_rows_(reducer_,
                     feed_.fetch(frame, split_.extent, rows, {0, split_.extent}, room).data,
                     split_.extent, out + first, rows.size());
      }
      return units;
    }
    const auto position_of = [&](Index unit) {
      return unit / strips_ * split_.inner + unit % strips_ * width_;
    };
    for (Index unit = units.begin; unit < units.end; ++unit) {
      const Index block = unit / strips_;
      const Interval rows =
          blocks_[block % blocks_.pieces] + block / blocks_.pieces * split_.extent;
      const Index column = unit % strips_ * width_;

      if (split_.inner == 1) {
        reduce_rows_(reducer_, feed_.fetch(frame, rows, room), rows.size(), out + unit, 1);
      } else {
        const Tile partials{frame.scratch_at(partials_), width_, kPartials,
                            std::min(width_, split_.inner - column)};
        reduce_columns(frame, rows, column, partials);
        std::copy_n(partials.data, partials.columns, out + position_of(unit));
      }
    }
    return {position_of(units.begin), position_of(units.end)};
  }

 private:
  /// Into the first row of `partials`, in the same order as `reduce_rows`: so the layout never
  /// changes a result.
  void reduce_columns(const Frame& frame, Interval block, Index column,
                      const Tile& partials) const {
    const Index rows = block.size();
    const auto first = [&](Index count) {
      return Tile{partials.data, partials.row_stride, count, partials.columns};
    };
    dispatch_reducer<float>(reducer_, [&]<class F>(F, float start) {
      for (Index row = 0; row < rows; row += kPartials) {
        const Operand so_far = row == 0 ? Operand{&start, 0, true} : partials.operand();
        const Interval some = Interval{row, std::min(row + kPartials, rows)} + block.begin;
        kernels_->apply<F>(
            first(some.size()),
            {so_far, feed_.fetch(frame, split_.inner, some, {column, column + partials.columns},
                                 frame.scratch_at(room_))});
      }
      // Partials that got no element would change nothing.
      for (Index half = kPartials / 2; half > 0; half /= 2) {
        const Operand upper{partials.data + half * partials.row_stride, partials.row_stride};
        kernels_->apply<F>(first(std::min(half, rows - half)), {partials.operand(), upper});
      }
    });
  }

  const Kernels* kernels_;
  decltype(Kernels::reduce_rows) reduce_rows_;
  Reducer reducer_;
  Feed feed_;
  AxisSplit split_;
  Partition blocks_;
  Index width_;   ///< Of a strip of columns.
  Index strips_;  ///< In each block.
  Partition tasks_;
  Index partials_;  ///< In scratch.
  Index room_;      ///< In scratch, for the feed.
};

/// Takes the input as [outer, extent, inner], where `extent` covers all the reduced axes.
BlockReduction first_reduction(const Lowering& lowering, const Reduce& op) {
  const Shape& shape = lowering.input(0).shape();
  const Dims kept = other_axes(op.axes, shape.size());
  const Index before =
      std::ranges::count_if(kept, [&](Index axis) { return axis < op.axes.back(); });
  const Shape split{shape.pick(kept.first(before)).product(), shape.pick(op.axes).product(),
                    shape.pick(kept.from(before)).product()};
  if (lowering.group.prologue) return {lowering, op.reducer, Feed(lowering), split};
  const View source = lowering.plan.view(lowering.input(0));
  const View x = source.with(source.layout.pick(kept.first(before) + op.axes + kept.from(before)));
  return {lowering, op.reducer, Feed(x.layout.is_dense() ? x : lowering.plan.dense_copy(x)), split};
}

}  // namespace

void lower_softmax(const Lowering& lowering) {
  lower_rows(lowering, "softmax",
             [kernel = lowering.kernels.softmax](const Operand& x, const Tile& out) {
               kernel(x, out, {});
             });
}

void lower_normalize(const Lowering& lowering) {
  const Normalize op = *lowering.group.root->op.as<Normalize>();
  lower_rows(lowering, "normalize",
             [op, kernel = lowering.kernels.normalize](const Operand& x, const Tile& out) {
               kernel(x, out, op.epsilon, op.centre);
             });
}

void lower_reduce(const Lowering& lowering) {
  PlanBuilder& plan = lowering.plan;
  const Reduce& op = *lowering.group.root->op.as<Reduce>();
  BlockReduction reduction = first_reduction(lowering, op);
  while (reduction.result_shape()[1] > 1) {
    const View blocks = plan.temporary({lowering.input(0).dtype(), reduction.result_shape()});
    plan.add_helper("reduce", {}, blocks, reduction.tasks(), [=](const Frame& frame, Index task) {
      reduction.run(frame, task, frame.at(blocks));
    });
    reduction = BlockReduction(lowering, op.reducer, Feed(blocks), blocks.shape());
  }

  const Index count = lowering.input(0).shape().pick(op.axes).product();
  const float divisor = op.reducer == Reducer::mean ? static_cast<float>(count) : 1;
  Epilogue epilogue(lowering, Epilogue::Tiles::flat);
  plan.add_step(
      "reduce", reduction.tasks(),
      [=, kernels = &lowering.kernels, epilogue = std::move(epilogue)](const Frame& frame,
                                                                       Index task) {
        const Interval positions = reduction.run(frame, task, epilogue.target(frame));
        const Tile results{epilogue.target(frame) + positions.begin, 0, 1, positions.size()};
        if (divisor != 1) {
          kernels->apply<fn::Divide>(results, {results.operand(), {&divisor, 0, true}});
        }
        epilogue.apply(frame, positions);
      });
}

void lower_integer_sum(const Lowering& lowering) {
  const View x = lowering.plan.dense(lowering.input(0));
  const AxisSplit split(x.shape(), 1);
  const Index lines = ceil_div(split.inner, kCacheLine);
  const auto runs =
      Partition::by_floats(split.outer * lines, ceil_div(split.extent * kCacheLine, 8));
  Epilogue epilogue(lowering, Epilogue::Tiles::flat);
  lowering.plan.add_step(
      "reduce", runs.pieces,
      [=, kernel = lowering.kernels.sum_codes, epilogue = std::move(epilogue)](const Frame& frame,
                                                                               Index task) {
        for_each_row_piece(runs[task], lines, [&](Index outer, Interval part) {
          const Interval columns{part.begin * kCacheLine,
                                 std::min(part.end * kCacheLine, split.inner)};
          kernel(frame.at<std::uint8_t>(x) + outer * split.extent * split.inner + columns.begin,
                 split.inner, split.extent, columns.size(),
                 epilogue.target(frame) + outer * split.inner + columns.begin);
          epilogue.apply(frame, columns + outer * split.inner);
        });
      });
}

void lower_resample(const Lowering& lowering) {
  PlanBuilder& plan = lowering.plan;
  const View x = plan.dense(lowering.input(0));
  const View sources = plan.dense(lowering.input(1));
  const View weights = plan.dense(lowering.input(2));
  const AxisSplit split(x.shape(), lowering.group.root->op.as<Resample>()->axis);
  const Index extent = sources.shape()[0];
  const Index taps = sources.shape()[1];
  const auto runs = Partition::by_floats(split.outer * extent, split.inner);
  Epilogue epilogue(lowering, Epilogue::Tiles::flat);
  plan.add_step("resample", runs.pieces,
                [=, kernel = lowering.kernels.blend_rows, epilogue = std::move(epilogue)](
                    const Frame& frame, Index task) {
                  for_each_row_piece(runs[task], extent, [&](Index outer, Interval rows) {
                    const Index first = (outer * extent + rows.begin) * split.inner;
                    kernel(frame.at(x) + outer * split.extent * split.inner,
                           frame.at<Index>(sources) + rows.begin * taps,
                           frame.at(weights) + rows.begin * taps, taps,
                           {epilogue.target(frame) + first, split.inner, rows.size(), split.inner});
                    epilogue.apply(frame, {first, first + rows.size() * split.inner});
                  });
                });
}

}  // namespace bitmill::cpu

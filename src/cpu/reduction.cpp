// Steps that combine elements along one axis: softmax, norms, reductions and resampling.
#include "ops/reduction.h"

#include "cpu/epilogue.h"
#include "ops/normalization.h"
#include "ops/resize.h"

namespace bitmill::cpu {
namespace {

/// A step that maps each row to a row of the same length.
void lower_rows(const Lowering& lowering, std::string_view name, auto kernel) {
  const View x = lowering.plan.dense(lowering.input(0));
  const Index length = x.shape().back();
  const auto runs = Partition::by_floats(x.shape().product() / length, 2 * length);
  Epilogue epilogue(lowering, Epilogue::Tiles::flat);
  lowering.plan.add_step(
      name, runs.pieces, [=, epilogue = std::move(epilogue)](const Frame& frame, Index task) {
        const Interval rows = runs[task];
        const Index first = rows.begin * length;
        kernel(Operand{frame.at(x) + first, length},
               Tile{epilogue.target(frame) + first, length, rows.size(), length});
        epilogue.apply(frame, {first, rows.end * length});
      });
}

/// A longer reduction goes in blocks, whose results are then reduced. That bounds the rounding
/// error of a sum, and lets threads share it.
constexpr Index kBlockLength = 2048;

/// Reduces each block of the middle axis of [outer, extent, inner], giving [outer, blocks, inner].
/// A task takes some blocks, or some columns of one. A mean is left undivided.
class BlockReduction {
 public:
  BlockReduction(const Lowering& lowering, Reducer reducer, const View& x)
      : kernels_(&lowering.kernels),
        reducer_(reducer),
        x_(x),
        split_(x.shape(), 1),
        blocks_(Partition::at_most(split_.extent, kBlockLength)),
        width_(std::min(split_.inner, kTaskFloats / 2 / kPartials)),
        strips_(ceil_div(split_.inner, width_)),
        tasks_(Partition::by_floats(split_.outer * blocks_.pieces * strips_,
                                    ceil_div(blocks_.longest() * width_, 4))),
        partials_(lowering.plan.reserve_scratch(kPartials * width_ * Index{sizeof(float)})) {}

  Shape result_shape() const { return x_.shape().with(1, blocks_.pieces); }
  Index tasks() const { return tasks_.pieces; }

  /// Returns the positions of `out` that it has written.
  Interval run(const Frame& frame, Index task, float* out) const {
    const Interval units = tasks_[task];
    if (split_.inner == 1 && blocks_.pieces == 1) {
      kernels_->reduce_rows(reducer_, frame.at(x_) + units.begin * split_.extent, split_.extent,
                            out + units.begin, units.size());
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
      const float* x = frame.at(x_) + rows.begin * split_.inner + column;
      if (split_.inner == 1) {
        kernels_->reduce_rows(reducer_, x, rows.size(), out + unit, 1);
      } else {
        const Tile partials{frame.scratch_at(partials_), width_, kPartials,
                            std::min(width_, split_.inner - column)};
        reduce_columns(x, rows.size(), partials);
        std::copy_n(partials.data, partials.columns, out + position_of(unit));
      }
    }
    return {position_of(units.begin), position_of(units.end)};
  }

 private:
  /// Into the first row of `partials`, in the same order as `reduce_rows`: so the layout never
  /// changes a result.
  void reduce_columns(const float* x, Index rows, const Tile& partials) const {
    const auto first = [&](Index count) {
      return Tile{partials.data, partials.row_stride, count, partials.columns};
    };
    dispatch_reducer<float>(reducer_, [&]<class F>(F, float start) {
      for (Index row = 0; row < rows; row += kPartials) {
        const Operand so_far = row == 0 ? Operand{&start, 0, true} : partials.operand();
        kernels_->apply<F>(first(std::min(kPartials, rows - row)),
                           {so_far, {x + row * split_.inner, split_.inner}});
      }
      // Partials that got no element would change nothing.
      for (Index half = kPartials / 2; half > 0; half /= 2) {
        const Operand upper{partials.data + half * partials.row_stride, partials.row_stride};
        kernels_->apply<F>(first(std::min(half, rows - half)), {partials.operand(), upper});
      }
    });
  }

  const Kernels* kernels_;
  Reducer reducer_;
  View x_;
  AxisSplit split_;
  Partition blocks_;
  Index width_;   ///< Of a strip of columns.
  Index strips_;  ///< In each block.
  Partition tasks_;
  Index partials_;  ///< In scratch.
};

/// The input as a dense [outer, extent, inner], where `extent` covers all the reduced axes.
View gather_axes(PlanBuilder& plan, Value input, const Dims& axes) {
  const Dims kept = other_axes(axes, input.rank());
  const Index before = std::ranges::count_if(kept, [&](Index axis) { return axis < axes.back(); });
  const View source = plan.view(input);
  View x = source.with(source.layout.pick(kept.first(before) + axes + kept.from(before)));
  if (!x.layout.is_dense()) x = plan.dense_copy(x);
  const auto size_of_axes = [&](const Dims& some) { return input.shape().pick(some).product(); };
  return x.with(*x.layout.reshaped(
      {size_of_axes(kept.first(before)), size_of_axes(axes), size_of_axes(kept.from(before))}));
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
  const View x = gather_axes(plan, lowering.input(0), op.axes);
  BlockReduction reduction(lowering, op.reducer, x);
  while (reduction.result_shape()[1] > 1) {
    const View blocks = plan.temporary({DType::f32, reduction.result_shape()});
    plan.add_helper(
        "reduce", {DType::f32, blocks.shape()}, reduction.tasks(),
        [=](const Frame& frame, Index task) { reduction.run(frame, task, frame.at(blocks)); });
    reduction = BlockReduction(lowering, op.reducer, blocks);
  }

  const float divisor = op.reducer == Reducer::mean ? static_cast<float>(x.shape()[1]) : 1;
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

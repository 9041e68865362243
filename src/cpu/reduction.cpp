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

/// Reduces the middle axis of [outer, extent, inner]. A task takes some of the outer indices, or
/// some columns of one.
class ReduceStep {
 public:
  ReduceStep(const Lowering& lowering, Reducer reducer, const View& x)
      : kernels_(&lowering.kernels),
        reducer_(reducer),
        x_(x),
        split_(x.shape(), 1),
        epilogue_(lowering, Epilogue::Tiles::flat) {
    const Index shared_out = round_up(ceil_div(split_.inner, lowering.plan.threads()), 16);
    const bool worth_sharing = split_.extent * split_.inner > 4 * kTaskFloats;
    width_ = std::min(
        {split_.inner, worth_sharing ? shared_out : split_.inner, kTaskFloats / 2 / kPartials});
    strips_ = ceil_div(split_.inner, width_);
    tasks_ = Partition::by_floats(split_.outer * strips_, ceil_div(split_.extent * width_, 4));
    partials_ = lowering.plan.reserve_scratch(kPartials * width_ * Index{sizeof(float)});
  }

  Index tasks() const { return tasks_.pieces; }

  void operator()(const Frame& frame, Index task) const {
    const Interval units = tasks_[task];
    if (split_.inner == 1) {
      kernels_->reduce_rows(reducer_, frame.at(x_) + units.begin * split_.extent, split_.extent,
                            epilogue_.target(frame) + units.begin, units.size());
      return finish(frame, units);
    }
    for (Index unit = units.begin; unit < units.end; ++unit) {
      const Index outer = unit / strips_;
      const Index column = unit % strips_ * width_;
      const Index width = std::min(width_, split_.inner - column);
      const Index first = outer * split_.inner + column;
      reduce_columns(frame.at(x_) + outer * split_.extent * split_.inner + column, width,
                     frame.scratch_at(partials_), epilogue_.target(frame) + first);
      finish(frame, {first, first + width});
    }
  }

 private:
  /// In the same order as `reduce_rows`, so that the layout never changes a result.
  void reduce_columns(const float* x, Index width, float* partials, float* out) const {
    dispatch_reducer<float>(reducer_, [&]<class F>(F, float start) {
      const Operand so_far{partials, width};
      const Operand nothing{&start, 0, true};
      for (Index row = 0; row < split_.extent; row += kPartials) {
        const Tile tile{partials, width, std::min(kPartials, split_.extent - row), width};
        kernels_->apply<F>(tile,
                           {row == 0 ? nothing : so_far, {x + row * split_.inner, split_.inner}});
      }
      // Partials that got no element would change nothing.
      for (Index half = kPartials / 2; half > 0; half /= 2) {
        const Index rows = std::min(half, split_.extent - half);
        if (rows > 0)
          kernels_->apply<F>({partials, width, rows, width},
                             {so_far, {partials + half * width, width}});
      }
    });
    std::copy_n(partials, width, out);
  }

  void finish(const Frame& frame, Interval positions) const {
    if (reducer_ == Reducer::mean) {
      const auto count = static_cast<float>(split_.extent);
      const Tile sums{epilogue_.target(frame) + positions.begin, 0, 1, positions.size()};
      kernels_->apply<fn::Divide>(sums, {sums.operand(), {&count, 0, true}});
    }
    epilogue_.apply(frame, positions);
  }

  const Kernels* kernels_;
  Reducer reducer_;
  View x_;
  AxisSplit split_;
  Epilogue epilogue_;
  Index width_ = 0;   ///< Of a strip of columns.
  Index strips_ = 0;  ///< For each outer index.
  Partition tasks_;
  Index partials_ = 0;  ///< In scratch.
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
  const Reduce& op = *lowering.group.root->op.as<Reduce>();
  lowering.add_step("reduce", ReduceStep(lowering, op.reducer,
                                         gather_axes(lowering.plan, lowering.input(0), op.axes)));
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

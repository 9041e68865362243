#include "cpu/copy.h"

#include "ops/indexing.h"

namespace bitmill::cpu {

Copy::Copy(const Layout& from, const Layout& to) {
  std::array layouts = {from, to};
  coalesce(layouts);
  for (Layout& layout : layouts) layout = layout.broadcast_to(with_rank(layout.shape, 2));
  const auto& [source, target] = layouts;

  // Columns run along the target's last axis. If the source is contiguous along another axis, rows
  // run along that one, and the kernel transposes.
  const Index column = source.rank() - 1;
  const Index contiguous = std::ranges::find(source.strides, 1) - source.strides.begin();
  const bool transposes = contiguous < column && source.strides[column] > 1;
  const Index row = transposes ? contiguous : column - 1;
  from_matrices_ = source.pick(other_axes({row, column}, source.rank()));
  to_matrices_ = target.pick(other_axes({row, column}, source.rank()));
  from_ = {source.strides[row], source.strides[column]};
  to_ = {target.strides[row], target.strides[column]};
  rows_ = source.shape[row];
  columns_ = source.shape[column];

  constexpr Index kSquare = 16;  // Whole vectors in both directions.
  block_columns_ = std::min(columns_, transposes ? 4 * kSquare : kTaskFloats);
  block_rows_ = std::min(rows_, round_up(kTaskFloats / block_columns_, transposes ? kSquare : 1));
  const Index blocks = from_matrices_.shape.product() * ceil_div(rows_, block_rows_) *
                       ceil_div(columns_, block_columns_);
  tasks_ = Partition::by_floats(blocks, block_rows_ * block_columns_);
}

void Copy::run(const Kernels& kernels, const float* source, float* target, Index task) const {
  const Index across = ceil_div(columns_, block_columns_);
  const Index per_matrix = across * ceil_div(rows_, block_rows_);
  for_each_row_piece(tasks_[task], per_matrix, [&](Index matrix, Interval blocks) {
    const float* from = source + from_matrices_.offset_of(matrix);
    float* to = target + to_matrices_.offset_of(matrix);
    for (Index block = blocks.begin; block < blocks.end; ++block) {
      const Index row = block / across * block_rows_;
      const Index column = block % across * block_columns_;
      kernels.copy(from + row * from_.row + column * from_.column, from_,
                   to + row * to_.row + column * to_.column, to_,
                   std::min(block_rows_, rows_ - row), std::min(block_columns_, columns_ - column));
    }
  });
}

void Copy::run_all(const Kernels& kernels, const float* source, float* target) const {
  for (Index task = 0; task < tasks(); ++task) run(kernels, source, target, task);
}

void Copies::add(const View& from, const View& to) {
  if (to.shape().contains(0)) return;
  const Copy copy(from.layout, to.layout);
  parts_.push_back({from.buffer, to.buffer, copy, (parts_.empty() ? 0 : tasks()) + copy.tasks()});
}

void Copies::add_padded(const View& from, const View& fill, const Pad& pad, View to) {
  const auto add_border = [&](const Layout& border) {
    add(fill.with(fill.layout.first(0).broadcast_to(border.shape)), to.with(border));
  };
  for (Index axis = 0; axis < to.layout.rank(); ++axis) {
    const Index extent = from.shape()[axis];
    add_border(to.layout.sliced(axis, 0, pad.before[axis]));
    add_border(to.layout.sliced(axis, pad.before[axis] + extent, pad.after[axis]));
    to.layout = to.layout.sliced(axis, pad.before[axis], extent);
  }
  add(from, to);
}

void Copies::operator()(const Frame& frame, Index task) const {
  const Part& part = *std::ranges::upper_bound(parts_, task, {}, &Part::end_task);
  part.copy.run(*kernels_, frame.start(part.source), frame.start(part.target),
                task - (part.end_task - part.copy.tasks()));
}

void lower_concat(const Lowering& lowering) {
  const auto& [group, plan, kernels] = lowering;
  const View joined = plan.allocate(group.root->result());
  const Index axis = resolve_axis(group.root->op.as<Concat>()->axis, joined.layout.rank());
  Copies copies(kernels);
  Index start = 0;
  for (const Value part : group.root->inputs) {
    copies.add(plan.view(part), joined.with(joined.layout.sliced(axis, start, part.shape()[axis])));
    start += part.shape()[axis];
  }
  lowering.add_step("copy", std::move(copies));
}

void lower_pad(const Lowering& lowering) {
  const auto& [group, plan, kernels] = lowering;
  Copies copies(kernels);
  copies.add_padded(plan.view(lowering.input(0)), plan.view(lowering.input(1)),
                    *group.root->op.as<Pad>(), plan.allocate(group.root->result()));
  lowering.add_step("copy", std::move(copies));
}

void lower_gather(const Lowering& lowering) {
  PlanBuilder& plan = lowering.plan;
  const Gather gather = *lowering.group.root->op.as<Gather>();
  const View x = plan.dense(lowering.input(0));
  const View indices = plan.dense(lowering.input(1));
  const View y = plan.allocate(lowering.group.root->result());
  const Index count = gather.row_count(x.shape(), indices.shape());
  const auto rows = Partition::by_floats(count, y.shape().product() / count);
  plan.add_step("gather", rows.pieces, [=](const Frame& frame, Index task) {
    gather.copy_rows(frame.tensor(x), frame.tensor(indices), frame.tensor(y), rows[task]);
  });
}

}  // namespace bitmill::cpu

#include "cpu/copy.h"

namespace bitmill::cpu {

Copy::Copy(const Layout& from, const Layout& to, DType source_dtype,
           std::optional<DType> target_dtype)
    : from_bytes_(size_of(source_dtype)), to_bytes_(size_of(target_dtype.value_or(source_dtype))) {
  std::array layouts = {from.pick(to.memory_order()), to.pick(to.memory_order())};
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
  blocks_ = from_matrices_.shape.product() * ceil_div(rows_, block_rows_) *
            ceil_div(columns_, block_columns_);
}

void Copy::run(const Kernels& kernels, const void* source, void* target, Index shares,
               Index share) const {
  const CopyKernel kernel =
      std::array{kernels.copy_codes, kernels.widen_codes, kernels.copy}[to_bytes_ / 2];
  const Index across = ceil_div(columns_, block_columns_);
  const Index per_matrix = across * ceil_div(rows_, block_rows_);
  for_each_row_piece(
      share_of(blocks_, shares, share), per_matrix, [&](Index matrix, Interval blocks) {
        const auto* from =
            static_cast<const std::byte*>(source) + from_matrices_.offset_of(matrix) * from_bytes_;
        auto* to = static_cast<std::byte*>(target) + to_matrices_.offset_of(matrix) * to_bytes_;
        for (Index block = blocks.begin; block < blocks.end; ++block) {
          const Index row = block / across * block_rows_;
          const Index column = block % across * block_columns_;
          kernel(from + (row * from_.row + column * from_.column) * from_bytes_, from_,
                 to + (row * to_.row + column * to_.column) * to_bytes_, to_,
                 std::min(block_rows_, rows_ - row), std::min(block_columns_, columns_ - column));
        }
      });
}

std::optional<Dims> stopover_order(const Layout& from, const Layout& to) {
  constexpr Index kShort = 6;
  std::array layouts = {from, to};
  coalesce(layouts);
  if (layouts[0].rank() < 3 || to.shape.product() < kTaskFloats) return std::nullopt;
  const Dims source = from.memory_order();
  const Dims target = to.memory_order();
  const auto is_short = [&](const Layout& layout) {
    return layouts[0].shape[layout.memory_order().back()] <= kShort;
  };
  if (from.strides[source.back()] != 1 || source.back() == target.back() ||
      is_short(layouts[0]) == is_short(layouts[1])) {
    return std::nullopt;
  }
  Dims order = is_short(layouts[0]) ? source : target;
  Index* const moved =
      std::ranges::find(order, is_short(layouts[0]) ? target.back() : source.back());
  if (order.end() - moved <= 2) return std::nullopt;  // The short axis has no such neighbour.
  std::rotate(moved, moved + 1, order.end());
  return order;
}

void Copies::add(const View& from, const View& to) {
  if (to.shape().contains(0)) return;
  parts_.push_back({from.buffer, to.buffer, Copy(from.layout, to.layout, from.dtype, to.dtype)});
  tasks_ = std::max(tasks_, parts_.back().copy.tasks());
}

void Copies::operator()(const Frame& frame, Index task) const {
  for (const Part& part : parts_) {
    part.copy.run(*kernels_, frame.start(part.source), frame.start(part.target), tasks_, task);
  }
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
  const Pad& pad = *lowering.group.root->op.as<Pad>();
  const View fill = lowering.plan.view(lowering.input(1));
  const View y = lowering.plan.allocate(lowering.group.root->result());
  Copies copies(lowering.kernels);
  for_each_border(pad, y.layout, [&](const Layout& border) {
    copies.add(fill.with(fill.layout.first(0).broadcast_to(border.shape)), y.with(border));
  });
  copies.add(lowering.plan.view(lowering.input(0)), y.with(pad.interior(y.layout)));
  lowering.add_step("copy", std::move(copies));
}

}  // namespace bitmill::cpu

// How each kind of group becomes steps on the CPU.
#pragma once

#include <algorithm>

#include "cpu/kernels.h"
#include "plan/builder.h"

namespace bitmill::cpu {

struct Lowering {
  const Group& group;
  PlanBuilder& plan;
  const Kernels& kernels;

  Value input(std::size_t index) const { return group.root->inputs[index]; }

  /// Adds a step that is an object with `tasks()` and a call operator.
  void add_step(std::string_view kernel, auto step) const {
    const Index tasks = step.tasks();
    plan.add_step(kernel, tasks, std::move(step));
  }
};

void lower_matmul(const Lowering& lowering);
void lower_convolution(const Lowering& lowering);
void lower_attention(const Lowering& lowering);
void lower_pool(const Lowering& lowering);
void lower_elementwise(const Lowering& lowering);
void lower_softmax(const Lowering& lowering);
void lower_normalize(const Lowering& lowering);
void lower_reduce(const Lowering& lowering);
void lower_resample(const Lowering& lowering);
void lower_concat(const Lowering& lowering);
void lower_pad(const Lowering& lowering);
void lower_gather(const Lowering& lowering);

/// A memory-bound task takes about this many floats: microseconds of work, within the L1 cache.
inline constexpr Index kTaskFloats = 8192;

/// `count` things cut into `pieces` nearly equal runs.
struct Partition {
  Index count = 0;
  Index pieces = 1;

  /// Into as few runs as keep each within `most`.
  static Partition at_most(Index count, Index most) {
    return {count, ceil_div(count, std::max<Index>(most, 1))};
  }
  /// Into tasks, where each thing is `floats` floats.
  static Partition by_floats(Index count, Index floats) {
    return at_most(count, kTaskFloats / floats);
  }

  Interval operator[](Index piece) const { return share_of(count, pieces, piece); }
  Index longest() const { return ceil_div(count, pieces); }
};

/// Cuts an interval of row-major positions at the ends of rows, and calls `visit(row, columns)`.
void for_each_row_piece(Interval positions, Index width, auto&& visit) {
  for (Index row = positions.begin / width; row * width < positions.end; ++row) {
    visit(row, Interval{std::max<Index>(positions.begin - row * width, 0),
                        std::min(positions.end - row * width, width)});
  }
}

}  // namespace bitmill::cpu

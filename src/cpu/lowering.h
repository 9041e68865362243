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

  /// The same for a step that also has `run_pixels(frame, interval)`, where a pixel is a run along
  /// the last axis. `bands` need only say how it reads its input.
  template <class Step>
  void add_banded_step(std::string_view kernel, Step step, Bands bands) const {
    const auto shared = std::make_shared<const Step>(std::move(step));
    plan.add_step(kernel, shared->tasks(),
                  [shared](const Frame& frame, Index task) { (*shared)(frame, task); });
    const Shape& shape = group.shape();
    if (shape.size() < 3) return;
    bands.run = [shared, pixels = shape.slice(2, shape.size() - 1).product()](const Frame& frame,
                                                                              Interval rows) {
      shared->run_pixels(frame, {rows.begin * pixels, rows.end * pixels});
    };
    bands.samples = shape[0];
    bands.rows = shape[1];
    if (group.outputs.size() == 1) bands.output = plan.view(group.outputs[0]).buffer;
    plan.offer_bands(std::move(bands));
  }
};

void lower_matmul(const Lowering& lowering);
void lower_convolution(const Lowering& lowering);
void lower_attention(const Lowering& lowering);
void lower_recurrence(const Lowering& lowering);
void lower_pool(const Lowering& lowering);
void lower_elementwise(const Lowering& lowering);
void lower_softmax(const Lowering& lowering);
void lower_normalize(const Lowering& lowering);
void lower_reduce(const Lowering& lowering);
void lower_integer_sum(const Lowering& lowering);
void lower_resample(const Lowering& lowering);
void lower_top_k(const Lowering& lowering);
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

}  // namespace bitmill::cpu

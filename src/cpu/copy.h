// Moving words and codes between layouts.
#pragma once

#include <vector>

#include "cpu/lowering.h"
#include "ops/movement.h"

namespace bitmill::cpu {

/// A copy between two layouts of one shape, cut into matrices for the kernel.
class Copy {
 public:
  /// Elements keep their width, except that codes may become uint16.
  Copy(const Layout& from, const Layout& to, DType source_dtype = DType::f32,
       std::optional<DType> target_dtype = {});

  Index tasks() const { return Partition::by_floats(blocks_, block_rows_ * block_columns_).pieces; }
  /// Does one of `shares` equal shares.
  void run(const Kernels& kernels, const void* source, void* target, Index shares = 1,
           Index share = 0) const;

 private:
  Index from_bytes_;
  Index to_bytes_;
  Layout from_matrices_;
  Layout to_matrices_;
  Strides from_{};
  Strides to_{};
  Index rows_;
  Index columns_;
  Index block_rows_;
  Index block_columns_;
  Index blocks_;
};

/// A transpose of a very short axis wastes most of each vector. If its neighbours in memory can
/// make up for that, this is the order of the axes at a stopover: to or from there, it moves with
/// them.
std::optional<Dims> stopover_order(const Layout& from, const Layout& to);

/// A step made of copies. Each task does its share of every one of them, so that where they
/// interleave in the target, no two threads write to the same cache lines.
class Copies {
 public:
  explicit Copies(const Kernels& kernels) : kernels_(&kernels) {}

  void add(const View& from, const View& to);

  Index tasks() const { return tasks_; }
  void operator()(const Frame& frame, Index task) const;

 private:
  struct Part {
    int source;
    int target;
    Copy copy;
  };

  const Kernels* kernels_;
  std::vector<Part> parts_;
  Index tasks_ = 1;
};

/// Calls `visit(layout)` for boxes that together cover the padding in `padded`.
void for_each_border(const Pad& pad, Layout padded, auto&& visit) {
  for (Index axis = 0; axis < padded.rank(); ++axis) {
    const Index before = pad.before[axis];
    const Index after = pad.after[axis];
    const Index extent = padded.shape[axis] - before - after;
    if (before > 0) visit(padded.sliced(axis, 0, before));
    if (after > 0) visit(padded.sliced(axis, before + extent, after));
    if (extent == 0) return;
    padded = padded.sliced(axis, before, extent);
  }
}

}  // namespace bitmill::cpu

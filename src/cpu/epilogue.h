#pragma once

#include <array>
#include <vector>

#include "cpu/lowering.h"

namespace bitmill::cpu {

/// A group's elementwise operators, as a program that runs on each tile while it is hot.
/// It sees the group's shape as a matrix, and runs one instruction at a time over a few kilobytes.
class Epilogue {
 public:
  enum class Tiles {
    /// Runs of row-major positions. Rows are then as long as the operands allow.
    flat,
    /// Rectangles, where columns are the last axis. The root's kernel applies a `Finish`, which
    /// takes over a leading bias, residual and clamp.
    by_channel,
  };

  /// Allocates the group's outputs.
  Epilogue(const Lowering& lowering, Tiles tiles);

  /// Where the root writes its dense result.
  float* target(const Frame& frame) const { return frame.start(target_); }

  /// For a tile that starts at this row and column.
  Finish finish(const Frame& frame, Index row, Index column) const;

  bool empty() const { return program_.empty(); }
  void apply(const Frame& frame, Interval rows, Interval columns) const;
  void apply(const Frame& frame, Interval positions) const;

 private:
  /// A value: in a buffer, or in a temporary that holds just the current piece.
  struct Slot {
    static constexpr int kTemporary = -1;

    int buffer = kTemporary;
    Layout rows;           ///< Where each row starts. For a temporary, only the offset counts.
    bool repeats = false;  ///< It is the same along a row.
  };
  struct Instruction {
    MapKernel kernel;
    int arity;
    std::array<int, 3> operands;
    int result;
  };
  /// A buffer, and a place in it.
  struct Address {
    int buffer = -1;
    Index offset = 0;
  };
  class Compiler;

  void run_piece(const Frame& frame, Interval rows, Interval columns) const;

  int target_ = -1;
  Address bias_;
  Address residual_;
  Finish clamp_;

  std::vector<Slot> slots_;
  std::vector<Instruction> program_;
  Index columns_ = 0;
  Index run_of_rows_ = 0;  ///< Within each run of this many, all slots' rows are evenly spaced.
  Index piece_floats_ = 0;
  Index scratch_ = 0;
};

}  // namespace bitmill::cpu

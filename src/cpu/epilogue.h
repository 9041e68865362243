#pragma once

#include <array>
#include <vector>

#include "cpu/finishing.h"

namespace bitmill::cpu {

/// Room for some of a matrix.
struct Matrix {
  std::byte* origin = nullptr;  ///< Where its first element would be.
  Index row_stride = 0;
  Index element_bytes = kWordBytes;

  float* at(Index row, Index column) const {
    return reinterpret_cast<float*>(origin + (row * row_stride + column) * element_bytes);
  }
};

/// A group's elementwise operators, as a program that runs on each tile while it is hot.
/// It sees the group's shape as a matrix, and runs one instruction, or one series of cheap ones, at
/// a time over a few kilobytes.
class Epilogue {
 public:
  enum class Tiles {
    /// Runs of row-major positions. Rows are then as long as the operands allow.
    flat,
    /// Rectangles, where columns are the last axis. The root's kernel applies a `Finish`, which
    /// takes over the first operators.
    by_channel,
  };

  /// Values that need not be stored whole.
  struct Passing {
    Value handed;  ///< A prologue computes this into room of its caller's.
    /// The root asks for `room` for at most this much at a time. Integer sums always get a tile
    /// in scratch memory, and floats do if no output can lend its place.
    Index tile_floats = 0;
  };

  /// Allocates the group's outputs.
  Epilogue(const Lowering& lowering, Tiles tiles, const Passing& passing);
  Epilogue(const Lowering& lowering, Tiles tiles) : Epilogue(lowering, tiles, {}) {}

  /// Where the root writes its dense result.
  float* target(const Frame& frame) const { return frame.start(target_); }
  /// The same for a root that gave `tile_floats`, and the tile from this row on.
  Matrix room(const Frame& frame, Index row, Interval columns) const;

  /// For a tile that starts at this row and column.
  Finish finish(const Frame& frame, Index row, Index column) const {
    return finishing_.at(frame, row * columns_ + column, column);
  }

  bool empty() const { return program_.empty() && !has_tile_; }
  void apply(const Frame& frame, Interval rows, Interval columns, const Matrix& handed = {}) const;
  void apply(const Frame& frame, Interval positions, float* room = nullptr) const;

  // The two halves of `apply`, for a root that makes codes by itself.
  Requantization requantization(const Frame& frame, Interval rows, Interval columns,
                                const Matrix& handed) const;
  void run_program(const Frame& frame, Interval rows, Interval columns, const Matrix& handed) const;

 private:
  /// A value: in a buffer, or in a temporary that holds just the current piece.
  struct Slot {
    static constexpr int kTemporary = -1;
    static constexpr int kHanded = -2;

    int buffer = kTemporary;
    Layout rows;               ///< Where each row starts. For a temporary, only the offset counts.
    bool repeats = false;      ///< It is the same along a row.
    Index bytes = kWordBytes;  ///< Of an element. Those of a temporary are always words.
  };
  struct Instruction {
    lanes::Function function;
    Op op;
    int arity;
    std::array<int, 3> operands;
    int result;
    /// Which operand is the result before, if nothing else needs that: it then stays in registers.
    int linked = -1;

    bool can_enter_at(int operand) const {
      return operand == 0 || (arity == 2 && (function.enters_either_way || op.commutes()));
    }
  };
  class Compiler;

  /// The operand that a series takes its value from.
  int entry_of(const Instruction& instruction) const {
    if (instruction.linked >= 0) return instruction.linked;
    return slots_[instruction.operands[0]].repeats && instruction.can_enter_at(1) ? 1 : 0;
  }

  void run_piece(const Frame& frame, Interval rows, Interval columns, const Matrix& handed) const;
  void run(std::span<const Instruction> series, std::span<Operand> operands, Tile out,
           const Streams& ahead) const;

  const Kernels* kernels_;
  int target_ = -1;  ///< The buffer for the head, if it has one.
  bool has_tile_ = false;
  Index tile_ = 0;                   ///< In scratch.
  Index target_bytes_ = kWordBytes;  ///< Of each element.
  Finishing finishing_;

  std::vector<Slot> slots_;
  std::vector<Instruction> program_;
  std::vector<int> streams_;  ///< The slots that are too large for the cache, and walked in order.
  Index slowest_ = 0;         ///< The instruction during which their next piece is fetched.
  Index columns_ = 0;
  Index run_of_rows_ = 0;  ///< Within each run of this many, all slots' rows are evenly spaced.
  Index piece_floats_ = 0;
  Index scratch_ = 0;
};

}  // namespace bitmill::cpu

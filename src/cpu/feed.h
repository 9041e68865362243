#pragma once

#include "cpu/epilogue.h"

namespace bitmill::cpu {

/// The dense input of a root that reads each element once. It lies in memory, or else the group's
/// prologue computes it piece by piece.
class Feed {
 public:
  explicit Feed(View stored) : stored_(stored) {}
  explicit Feed(const Lowering& lowering);

  /// Where the elements at these row-major positions start: in `room`, if they are stored nowhere.
  const float* fetch(const Frame& frame, Interval positions, float* room) const;
  /// The same for some rows of a matrix of the given width.
  Operand fetch(const Frame& frame, Index width, Interval rows, Interval columns,
                float* room) const;

 private:
  std::optional<Epilogue> prologue_;
  View stored_;
};

}  // namespace bitmill::cpu

#pragma once

#include <array>
#include <vector>
#include "cpu/lowering.h"

namespace bitmill::cpu {

/// The first of a group's elementwise operators, as far as they have a form that kernels know: a
/// `Finish`, and for integers then a `Requantization`.
class Finishing {
 public:
  Finishing() = default;
  /// Takes them out of `nodes`. `head` starts as the root's result, and becomes their last.
  Finishing(const Lowering& lowering, std::vector<Node*>& nodes, Value& head);

  /// For a tile that starts at this row-major position and this column.
  Finish at(const Frame& frame, Index position, Index column) const;

  bool requantizes() const { return !stages_.empty() || threshold_count_ > 0; }
  /// Fills in what is done to such a tile.
  void describe(const Frame& frame, Index position, Index column, Requantization& job) const;

 private:
  class Taker;
  struct Stage {
    Rescaling rescaling{};
    std::vector<float> factors;
    std::vector<float> offsets;
    View addend;
  };

  View bias_;
  View residual_;
  Finish clamp_;
  std::vector<Stage> stages_;
  std::optional<Op> lookup_;
  View thresholds_;
  Index threshold_count_ = 0;
};

}  // namespace bitmill::cpu

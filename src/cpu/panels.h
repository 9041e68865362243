#pragma once

#include <string>

#include "cpu/lowering.h"

namespace bitmill::cpu {

/// The right side of a product, [depth, columns], packed in the order in which the kernel reads it:
/// as panels of a few vectors' width, each [depth][width]. The last may be narrower.
class Panels {
 public:
  /// Each panel has `spare_rows` more at its end.
  Panels(const Kernels& kernels, Index depth, Index columns, Index spare_rows = 0);

  Index depth() const { return depth_; }
  Index count() const { return ceil_div(columns_, width_); }
  Index floats() const { return rows_ * round_up(columns_, kernels_->lanes); }

  Interval columns(Index panel) const {
    return {panel * width_, std::min((panel + 1) * width_, columns_)};
  }
  /// From one row of the panel to the next.
  Index stride(Index panel) const { return round_up(columns(panel).size(), kernels_->lanes); }
  Index offset(Index panel) const { return panel * width_ * rows_; }

  /// Packs one panel of a matrix into `packed`, which is the start of all the panels.
  void pack(const float* matrix, Strides strides, Index panel, float* packed) const;
  /// Packs them all from [depth..., columns], where the depth may be spread over several axes.
  void pack(const void* source, const Layout& layout, float* packed) const;

 private:
  void clear_spare_columns(Index panel, float* packed) const;

  const Kernels* kernels_;
  Index depth_;
  Index rows_;
  Index columns_;
  Index width_;
};

}  // namespace bitmill::cpu

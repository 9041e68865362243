#pragma once

#include "cpu/panels.h"
#include "ops/codes.h"

namespace bitmill::cpu {

/// The right side of a CompressedMatMul: panels of codes in words, with their zero points and
/// scales.
class CompressedPanels {
 public:
  /// The most rows that `expand` takes.
  static constexpr Index kMostRows = 256;

  explicit CompressedPanels(const Lowering& lowering);

  /// Some rows of a float32 panel, from a multiple of 8 on. They last until the next call.
  const float* expand(const Frame& frame, Index panel, Interval rows) const;

 private:
  struct Part {
    Panels panels;
    View packed;

    const float* row(const Frame& frame, Index panel, Index index) const {
      return frame.at(packed) + panels.offset(panel) +
             std::min(index, panels.depth() - 1) * panels.stride(panel);
    }
  };
  static Part pack_codes(const Lowering& lowering, Index bits);
  static Part pack_numbers(const Lowering& lowering, Value numbers);

  const Kernels* kernels_;
  CompressedMatMul op_;
  bool is_signed_;
  Part words_;
  Part zeros_;
  Part scales_;
  Index room_;  ///< In scratch.
};

}  // namespace bitmill::cpu

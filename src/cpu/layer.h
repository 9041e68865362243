// How the two sides of a convolution or a product become the words that kernels multiply.
#pragma once

#include <span>
#include "cpu/panels.h"

namespace bitmill::cpu {

/// A matrix of codes with a zero point for each column.
struct Codes {
  const std::uint8_t* first;
  Index row_stride;
  const std::int32_t* zeros;

  Codes from(Index row, Index column) const {
    return {first + row * row_stride + column, row_stride, zeros + column};
  }
};

/// An integer layer multiplies four bytes at once if the CPU can and its centred weights fit an
/// int8. Otherwise it multiplies pairs of int16. The sums are exact either way.
class Layer {
 public:
  explicit Layer(const Lowering& lowering);

  const Dots& dots() const { return *dots_; }
  bool is_integer() const { return dots_->per_word > 1; }
  /// What the kernel of a product reads its left side as.
  DType left_dtype() const;
  Index words(Index elements) const { return ceil_div(elements, dots_->per_word); }
  /// The input's zero point, or 0.
  std::int32_t zero_point(const Frame& frame) const {
    return is_integer() ? *frame.at<std::int32_t>(zero_) : 0;
  }

  /// Has the kernel take the input's zero point out of its sums.
  void centre(const Frame& frame, const float* weight_sums, Finish& finish) const {
    finish.zero = zero_point(frame);
    if (finish.zero != 0) finish.weight_sums = weight_sums;
  }

  /// Integer panels have one more row, for the sums of their columns.
  Panels panels(Index words, Index columns) const {
    return {*kernels_, words, columns, is_integer() ? 1 : 0};
  }

  /// Packs some rows into words, and adds them to `sums`.
  void pack(const Codes& codes, Index rows, Index columns, float* out, Index out_stride,
            float* sums) const;
  /// Packs one panel. Each of `runs` is some rows, which start a new word.
  void pack(const Codes& codes, std::span<const Index> runs, const Panels& panels, Index panel,
            float* packed) const;

  /// `pack(codes, their layout, zeros, packed, task)`
  using Pack =
      std::function<void(const std::uint8_t*, const Layout&, const std::int32_t*, float*, Index)>;
  /// Packs the weights now if they are constant, and otherwise on each run.
  View packed(const Lowering& lowering, const std::string& name, Index floats, Index tasks,
              const Pack& pack) const;

 private:
  const Kernels* kernels_;
  const Dots* dots_;
  bool is_signed_;
  View zero_;
};

/// Convolution weights [filters, channels, kernel...] as a matrix [kernel..., channels, filters].
Layout by_tap(const Layout& weights);
/// A dense copy of codes in that order.
Tensor codes_by_tap(const Kernels& kernels, const std::uint8_t* codes, const Layout& weights);

}  // namespace bitmill::cpu

#pragma once

#include "graph/graph.h"

namespace bitmill {

/// The inverse and the determinant of each float64 matrix, by Gauss-Jordan elimination.
struct Invert {
  static constexpr std::string_view name = "Invert";

  int result_count() const { return 2; }
  std::vector<TensorType> infer(Value x) const;
  void evaluate(const Tensor& x, const Tensor& inverses, const Tensor& determinants) const;
};

}  // namespace bitmill

// CVM's two detection operators, on int32 [samples, rows, columns]. Column 1 is a row's score. The
// rows that they keep come first, and the rest are filled with -1.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Gives how many rows of each sample score above `least_score`, and those rows.
struct ValidRows {
  static constexpr std::string_view name = "ValidRows";
  Index least_score = 0;
  BITMILL_ATTRIBUTES(least_score);

  int result_count() const { return 2; }
  std::vector<TensorType> infer(Value x) const;
  void evaluate(const Tensor& x, const Tensor& counts, const Tensor& y) const;
};

/// A row is (class, score, x1, y1, x2, y2). Of each sample's first `counts` rows, by falling score,
/// it keeps those with a class whose overlap with every kept rival is under `percent`. A negative
/// limit is none.
struct WholeSuppression {
  static constexpr std::string_view name = "WholeSuppression";
  Index percent = 50;
  bool across_classes = false;
  Index most_tried = -1;
  Index most_kept = -1;
  BITMILL_ATTRIBUTES(percent, across_classes, most_tried, most_kept);

  TensorType infer(Value x, Value counts) const;
  void evaluate(const Tensor& x, const Tensor& counts, const Tensor& y) const;
};

}  // namespace bitmill

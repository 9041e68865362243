// Operators that rank elements and keep some of them.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// The `count` largest or smallest elements of each row, best first, and their positions.
/// Of equal elements the earlier comes first, and NaN counts as the largest.
struct TopK {
  static constexpr std::string_view name = "TopK";
  static constexpr bool computes = true;
  static constexpr int first_known_input = 1;
  bool largest = true;
  BITMILL_ATTRIBUTES(largest);

  int result_count() const { return 2; }
  std::vector<TensorType> infer(Value x, Value count) const;
  void evaluate(const Tensor& x, const Tensor& count, const Tensor& values,
                const Tensor& indices) const;
};

/// Finds the distinct rows of a matrix. Gives where each first occurs, which of them each row is,
/// and how often each occurs.
struct DistinctRows {
  static constexpr std::string_view name = "DistinctRows";
  bool sorted = true;  ///< By value, rather than by first occurrence.
  BITMILL_ATTRIBUTES(sorted);

  int result_count() const { return 3; }
  std::vector<Tensor> run(const Tensor& x, const Runner& runner) const;
};

/// For each of `values`, how many of the `sorted` bounds lie below it. The bounds are one list, or
/// one for each row of the values.
struct SearchSorted {
  static constexpr std::string_view name = "SearchSorted";
  bool count_equal = false;
  BITMILL_ATTRIBUTES(count_equal);

  TensorType infer(Value sorted, Value values) const;
  void evaluate(const Tensor& sorted, const Tensor& values, const Tensor& y) const;
};

}  // namespace bitmill

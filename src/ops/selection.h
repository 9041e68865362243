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
  void attributes(auto&& visit) { visit("largest", largest); }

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
  void attributes(auto&& visit) { visit("sorted", sorted); }

  int result_count() const { return 3; }
  std::vector<Tensor> run(const Tensor& x, const Runner& runner) const;
};

/// For each batch and class, keeps up to `most` boxes in order of score: those above
/// `least_score` that overlap no kept box by more than `most_overlap` of their union.
/// Takes boxes [batches, count, 4] and scores [batches, classes, count]; gives rows of
/// (batch, class, box).
struct NonMaxSuppression {
  static constexpr std::string_view name = "NonMaxSuppression";
  bool centred = false;  ///< A box is a centre and a size, rather than two opposite corners.
  void attributes(auto&& visit) { visit("centred", centred); }

  Tensor run(const Tensor& boxes, const Tensor& scores, const Tensor& most,
             const Tensor& most_overlap, const Tensor& least_score, const Runner& runner) const;
};

/// CTC's greedy decoding of scores [steps, batch, classes], whose last class is the blank. A sample
/// ends at the first zero of mask [steps, batch]. Gives [batch, steps, 1, 1], filled up with -1.
struct GreedyDecoder {
  static constexpr std::string_view name = "GreedyDecoder";
  static constexpr bool computes = true;
  bool merge_repeats = true;
  void attributes(auto&& visit) { visit("merge_repeats", merge_repeats); }

  TensorType infer(Value scores, Value mask) const;
  void evaluate(const Tensor& scores, const Tensor& mask, const Tensor& y) const;
};

}  // namespace bitmill

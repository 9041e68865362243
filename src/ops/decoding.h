// Operators over sequences of class scores. Lengths, labels and the blank class are int64.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// CTC's greedy decoding of the best classes [batch, steps]. Gives the labels [batch, steps],
/// filled up with -1, and how many each sample has.
struct CollapsePath {
  static constexpr std::string_view name = "CollapsePath";
  bool merge_repeats = true;
  BITMILL_ATTRIBUTES(merge_repeats);

  int result_count() const { return 2; }
  std::vector<TensorType> infer(Value path, Value lengths, Value blank) const;
  void evaluate(const Tensor& path, const Tensor& lengths, const Tensor& blank,
                const Tensor& labels, const Tensor& counts) const;
};

/// For float64 log-probabilities [batch, steps, classes]: minus the logarithm of the probability of
/// all the paths that decode to a sample's labels.
struct CtcLoss {
  static constexpr std::string_view name = "CtcLoss";
  bool merge_repeats = true;
  bool collapse_labels = false;  ///< Runs of one label count once.
  bool unique_labels = false;    ///< Only a label's first occurrence counts.
  BITMILL_ATTRIBUTES(merge_repeats, collapse_labels, unique_labels);

  TensorType infer(Value scores, Value lengths, Value labels, Value label_counts,
                   Value blank) const;
  void evaluate(const Tensor& scores, const Tensor& lengths, const Tensor& labels,
                const Tensor& label_counts, const Tensor& blank, const Tensor& y) const;
};

/// Follows each beam of a search back through its parents. Takes int64 [steps, batch, beams].
/// Whatever comes after a beam's end token or its sample's length is the end token.
struct GatherTree {
  static constexpr std::string_view name = "GatherTree";

  TensorType infer(Value tokens, Value parents, Value lengths, Value end_token) const;
  void evaluate(const Tensor& tokens, const Tensor& parents, const Tensor& lengths,
                const Tensor& end_token, const Tensor& y) const;
};

}  // namespace bitmill

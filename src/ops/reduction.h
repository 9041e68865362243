// Operators that combine the elements along axes.
#pragma once

#include "graph/graph.h"
#include "ops/reducer.h"

namespace bitmill {

/// The reduced axes stay, with length one.
struct Reduce {
  static constexpr std::string_view name = "Reduce";
  static constexpr bool computes = true;
  Reducer reducer = Reducer::sum;
  Dims axes;  ///< Sorted, and not negative.
  BITMILL_ATTRIBUTES(reducer, axes);

  std::string_view label() const;
  TensorType infer(Value x) const;
  void evaluate(const Tensor& x, const Tensor& y) const;
};

/// A reduction whose axes come as a tensor.
struct ReduceOver {
  static constexpr std::string_view name = "ReduceOver";
  static constexpr int first_known_input = 1;
  Reducer reducer = Reducer::sum;
  bool keep_axes = true;
  Index default_from = 0;  ///< If no axes are given, it reduces this one and all after it.
  BITMILL_ATTRIBUTES(reducer, keep_axes, default_from);

  Value expand(Value x, Value axes) const;
};

/// The position of the largest or smallest element along `axis`, which stays with length one.
struct ArgExtreme {
  static constexpr std::string_view name = "ArgExtreme";
  static constexpr bool computes = true;
  Index axis = 0;
  bool largest = true;
  bool last_on_tie = false;
  BITMILL_ATTRIBUTES(axis, largest, last_on_tie);

  std::string_view label() const { return largest ? "ArgMax" : "ArgMin"; }
  TensorType infer(Value x) const;
  void evaluate(const Tensor& x, const Tensor& y) const;
};

/// Running sums or products along the axis that the second input names.
struct Accumulate {
  static constexpr std::string_view name = "Accumulate";
  static constexpr bool computes = true;
  static constexpr int first_known_input = 1;
  Reducer reducer = Reducer::sum;
  bool exclusive = false;
  bool reverse = false;
  BITMILL_ATTRIBUTES(reducer, exclusive, reverse);

  TensorType infer(Value x, Value axis) const;
  void evaluate(const Tensor& x, const Tensor& axis, const Tensor& y) const;
};

/// The logarithm of the running sum of exponentials.
struct RunningLogSum {
  static constexpr std::string_view name = "RunningLogSum";
  static constexpr bool computes = true;
  Index axis = 0;
  BITMILL_ATTRIBUTES(axis);

  Value expand(Value x) const;
};

/// Needs a typed `x`. Negative axes count from the end.
Value reduce(Reducer reducer, Value x, const Dims& axes);

}  // namespace bitmill

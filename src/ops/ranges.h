// Range analysis: bounds on every integer of a typed graph, whatever its inputs hold.
#pragma once

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "graph/graph.h"

namespace bitmill {

/// Both ends are included.
struct Bounds {
  /// It holds any product of two int64.
  using Number = __int128;

  Number low = 0;
  Number high = 0;

  static Bounds of(DType dtype);
  static Bounds of(const Tensor& tensor);
  static Bounds around_zero(Number size) { return {-size, size}; }

  Number size() const { return std::max(-low, high); }
  bool within(const Bounds& other) const { return low >= other.low && high <= other.high; }
  Bounds operator|(const Bounds& other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

/// The graph may grow between calls.
class Ranges {
 public:
  explicit Ranges(Graph& graph) : graph_(graph) {}

  /// Those of its type, if it may have overflowed.
  Bounds of(Value value);

  /// For an input or a constant, before anything reads it.
  void assume(Value value, const Bounds& bounds) { known_[value.id()] = bounds; }

  /// Throws unless the integers of all the nodes that were made so far stay within their types.
  void require_no_overflow();

 private:
  void catch_up();
  /// In exact arithmetic; empty for an operator that has no rule.
  std::optional<Bounds> exact_bounds(const Op& op, const Values& inputs, Value result);
  std::optional<Bounds> bounds_of_sums(const Op& op, const Values& inputs, Value result);
  Bounds known(Value value);

  Graph& graph_;
  std::size_t visited_ = 0;
  std::unordered_map<int, Bounds> known_;
  std::optional<Error> first_overflow_;
};

}  // namespace bitmill

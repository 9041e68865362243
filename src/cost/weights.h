// The table of operator costs. Its rows have the names of CVM's operators.
#pragma once

#include <string_view>

#include "bitmill/cost.h"

namespace bitmill {

/// These two stop at the largest Index.
Index saturating_sum(Index a, Index b);
Index saturating_product(Index a, Index b);

/// What each element of an output costs by the published table, and in the deployed CVM.
struct Weight {
  Index table = 1;
  Index deployed = 1;

  /// For a row that is one number.
  static Weight of(std::string_view row);

  /// `depth` products make each output.
  static Weight convolution(Index depth, bool has_bias) {
    return {3 * depth + has_bias, 3 * depth + has_bias};
  }
  static Weight dense(Index depth, bool has_bias) {
    return {3 * (depth + has_bias), 3 * depth + has_bias};
  }
  static Weight pool(const Shape& window) { return {window.product(), window.product()}; }
  static Weight sum(const Shape& x, Index terms) {
    return {x.size() == 4 ? x[2] * x[3] : terms, terms};
  }
  static Weight suppression(const Shape& boxes) { return {20 * boxes[1], 20 * boxes[0]}; }
};

/// CVM charges this for each element of each tensor.
inline constexpr Index kMemoryWeight = 5;

/// For a node whose outputs have `size` elements.
Cost::Node charge(std::string name, std::string op, const Weight& weight, Index size);

/// Adds the node to the list and to the totals.
void add(Cost& cost, Cost::Node node);

}  // namespace bitmill

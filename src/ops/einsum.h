#pragma once

#include <string>

#include "graph/graph.h"

namespace bitmill {

/// NumPy's einsum, as transposes, sums and matrix products. Operands combine from left to right.
struct Einsum {
  static constexpr std::string_view name = "Einsum";
  static constexpr bool computes = true;
  std::string equation;
  BITMILL_ATTRIBUTES(equation);

  Value expand(std::span<const Value> operands) const;
};

}  // namespace bitmill

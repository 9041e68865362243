// Operators that hold graphs. What a body reads from outside it comes in as further inputs.
#pragma once

#include "graph/stage.h"
#include "ops/notation.h"

namespace bitmill {

/// Takes the inputs of `yes`, then those of `no`, then the condition. Once that is known, the
/// chosen body takes the operator's place; so the two may differ in their results' shapes.
struct If {
  static constexpr std::string_view name = "If";
  static constexpr int first_known_input = -1;
  SourcePtr yes;
  SourcePtr no;
  BITMILL_ATTRIBUTES(yes, no);

  int result_count() const { return static_cast<int>(yes->graph->outputs.size()); }
  Values expand(std::span<const Value> inputs) const;
};

/// Takes (limit, condition, carried..., fixed...), and gives (carried..., stacked...).
/// The body takes (iteration, condition, carried..., fixed...), and gives (condition, carried...,
/// one layer of each stack...). Carried values may change shape as it goes.
struct Loop {
  static constexpr std::string_view name = "Loop";
  SourcePtr body;
  int carried = 0;
  std::vector<TensorType> empty_stacks;  ///< What there is after no iteration at all.
  BITMILL_ATTRIBUTES(body, carried, empty_stacks);

  int result_count() const { return carried + static_cast<int>(empty_stacks.size()); }
  std::vector<Tensor> run(std::span<const Tensor> inputs, const Runner& runner) const;
};

/// `yes` or `no`, once the condition is known. They may differ in shape.
struct Choose {
  static constexpr std::string_view name = "Choose";
  static constexpr int first_known_input = 2;

  Value expand(Value yes, Value no, Value condition) const {
    return to_integer(condition) != 0 ? yes : no;
  }
};

/// Concatenates the layers of a stack along their own `axis`.
struct JoinLayers {
  static constexpr std::string_view name = "JoinLayers";
  Index axis = 0;
  BITMILL_ATTRIBUTES(axis);

  Value expand(Value stack) const;
};

}  // namespace bitmill

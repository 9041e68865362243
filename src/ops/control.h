// Operators that hold graphs. What a body reads from outside it comes in as further inputs.
#pragma once

#include "graph/stage.h"

namespace bitmill {

/// Takes the inputs of `yes`, then those of `no`, then the condition. Once that is known, the
/// chosen body takes the operator's place; so the two may differ in their results' shapes.
struct If {
  static constexpr std::string_view name = "If";
  static constexpr int first_known_input = -1;
  SourcePtr yes;
  SourcePtr no;
  void attributes(auto&& visit) {
    visit("yes", yes);
    visit("no", no);
  }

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
  void attributes(auto&& visit) {
    visit("body", body);
    visit("carried", carried);
  }

  int result_count() const { return carried + static_cast<int>(empty_stacks.size()); }
  std::vector<Tensor> run(std::span<const Tensor> inputs, const Runner& runner) const;
};

}  // namespace bitmill

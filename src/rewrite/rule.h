#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "rewrite/pattern.h"

namespace bitmill {

/// An identity, applied from left to right. The matcher sees to operand order, use counts, rewiring
/// and dead nodes, and it refuses a replacement whose type differs from the original's.
struct Rule {
  std::string_view name;
  Pattern pattern;
  /// Builds the right-hand side. Null means that the rule does not apply after all.
  std::function<Value(const Match&)> replace;

  Rule when(std::function<bool(const Match&)> condition) && {
    replace = [condition = std::move(condition), build = replace](const Match& match) {
      return condition(match) ? build(match) : Value();
    };
    return std::move(*this);
  }
};

inline Rule rule(std::string_view name, Pattern pattern,
                 std::function<Value(const Match&)> replace) {
  return {name, std::move(pattern), std::move(replace)};
}

inline Rule rule(std::string_view name, Pattern pattern, const Pattern& result) {
  return {name, std::move(pattern), [result](const Match& match) { return match.build(result); }};
}

/// `replace` gets the value that the pattern matched.
inline Rule rule(std::string_view name, Pattern pattern, Value (*replace)(Value)) {
  return {name, std::move(pattern),
          [replace](const Match& match) { return replace(match.root()); }};
}

using Rules = std::vector<Rule>;

/// Cancels reshapes and transposes, and sinks them toward the outputs until they meet.
Rules layout_rules();
/// Simplifies elementwise arithmetic, conversions and conditions.
Rules arithmetic_rules();
/// Folds scales, pads, gates and shuffles into the layers beside them.
Rules folding_rules();
/// Puts layers with quantized operands on their codes.
Rules layer_rules();
/// Keeps activations as codes between layers.
Rules code_rules();
/// Recognises what exporters spell out: activations, norms and attention.
Rules recognition_rules();

}  // namespace bitmill

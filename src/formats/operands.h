// What the importers of all formats share.
#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "formats/idioms.h"

namespace bitmill {

/// Of graphs within graphs, and of calls within functions.
inline constexpr int kMaxNesting = 64;

/// The inputs of a node in a file.
class Operands {
 public:
  explicit Operands(Values inputs) : inputs_(std::move(inputs)) {}

  /// Throws if the input is absent.
  Value input(std::size_t index = 0) const {
    const Value value = optional_input(index);
    require(static_cast<bool>(value), "input {} is missing", index);
    return value;
  }

  Value optional_input(std::size_t index) const {
    return index < inputs_.size() ? inputs_[index] : Value();
  }

  Values inputs_from(std::size_t first) const {
    Values all;
    for (std::size_t i = first; i < inputs_.size(); ++i) all.push_back(input(i));
    return all;
  }

  /// An input that the translation itself must read.
  Value known_input(std::size_t index) const {
    if (!input(index).constant()) unsupported("a computed input {} is not supported", index);
    return input(index);
  }
  Index known_integer(std::size_t index) const { return to_integer(known_input(index)); }
  /// All of them; there must be at least one.
  Values inputs() const { return inputs_.empty() ? Values{input()} : inputs_from(0); }

 private:
  Values inputs_;
};

/// The translation of an operator that is one of our elementwise functions.
template <class F>
Value function(const Operands& node) {
  return make(Elementwise::of<F>(), node.inputs());
}

/// The same with its two inputs the other way round.
template <class F>
Value swapped(const Operands& node) {
  return function_of<F>(node.input(1), node.input(0));
}

/// Gives a node's results. It may give only the first few: using any other is then an error.
template <class Node>
class TranslationOf {
 public:
  template <std::invocable<Node&> F>
  TranslationOf(F function)  // NOLINT(google-explicit-constructor): tables list bare functions.
      : function_([function](Node& node) { return Values{function(node)}; }) {}

  Values operator()(Node& node) const { return function_(node); }

 private:
  std::function<Values(Node&)> function_;
};

}  // namespace bitmill

// Patterns over a graph. They are written in the notation of ops/notation.h, so that a rule reads
// as the identity it applies: rule("swish", x * sigmoid(x), swish(x)).
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "ops/notation.h"

namespace bitmill {

/// A tree that values may fit. Where one pattern object appears twice, both places must hold the
/// same value; and after a match, the object names that value.
class Pattern {
 public:
  struct Term {
    std::function<bool(Value)> accepts;  ///< If set, the value must pass.
    const Op::Kind* kind = nullptr;      ///< If set, the value comes from an operator of this kind,
    std::optional<Op> op;                ///< with these attributes if they are set,
    std::vector<Pattern> operands;       ///< and with these inputs.
    std::optional<double> number;        ///< If set, the value is this scalar.
    std::vector<Pattern> choices;        ///< If there are any, the value fits one of them.
    bool only_use = false;               ///< Nothing else reads the value.
  };

  /// A variable: it fits any value.
  Pattern() : Pattern(Term{}) {}
  explicit Pattern(Term term) : term_(std::make_shared<Term>(std::move(term))) {}

  const Term& term() const { return *term_; }

 private:
  std::shared_ptr<const Term> term_;
};

Pattern make(const Op& op, std::vector<Pattern> operands);
Pattern literal(const Pattern& like, double number);

/// A variable for the values that pass a test.
Pattern such_that(std::function<bool(Value)> accepts);
Pattern any_constant();
Pattern any_scalar();
Pattern any_float32();
Pattern any_pointwise();
/// The first choice that leads to a match is taken.
Pattern either(std::vector<Pattern> choices);
/// `pattern`, where nothing else reads its value: so replacing it repeats no work.
Pattern once(const Pattern& pattern);

/// A T with any attributes, which `Match::operator[]` then gives.
template <Operator T>
struct Any : Pattern {};

template <Operator T, class... Operands>
Any<T> any(const Operands&... operands) {
  return {Pattern({.kind = Op::kind_of<T>(), .operands = {operands...}})};
}

/// One way in which a value fits a pattern.
class Match {
 public:
  explicit Match(const ValueMap<int>& uses) : uses_(uses) {}

  /// Calls `accept` for each way in which `value` fits, until it returns true.
  bool search(const Pattern& pattern, Value value, const std::function<bool()>& accept);

  /// The value that the whole pattern matched.
  Value root() const { return bound_.front().second; }
  /// Null for a part of a choice that was not taken.
  Value operator[](const Pattern& part) const;
  template <class T>
  const T& operator[](const Any<T>& part) const {
    return *made_by<T>(value_of(part));
  }
  Value value_of(const Pattern& part) const { return (*this)[part]; }
  int uses(Value value) const { return uses_[value]; }

  /// Builds a pattern in the graph, with the matched values for its variables.
  Value build(const Pattern& pattern) const;

  /// Where a new node comes from: the matched node of the same operator, or else the root.
  const OriginPtr& origin_for(const Op& op) const;

 private:
  using Pair = std::pair<const Pattern::Term*, Value>;

  bool fits_here(const Pattern::Term& term, Value value) const;
  bool solve(const std::function<bool()>& accept);
  bool solve_parts(const Pattern::Term& term, Value value, const std::function<bool()>& accept);

  const ValueMap<int>& uses_;
  std::vector<Pair> bound_;
  std::vector<Pair> goals_;
};

}  // namespace bitmill

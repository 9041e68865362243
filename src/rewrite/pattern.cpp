#include "rewrite/pattern.h"

#include <algorithm>

namespace bitmill {

using Term = Pattern::Term;

Pattern make(const Op& op, std::vector<Pattern> operands) {
  return Pattern(Term{.kind = op.kind(), .op = op, .operands = std::move(operands)});
}

Pattern literal(const Pattern& /*like*/, double number) { return Pattern(Term{.number = number}); }

Pattern such_that(std::function<bool(Value)> accepts) {
  return Pattern(Term{.accepts = std::move(accepts)});
}

Pattern any_constant() {
  return such_that([](Value value) { return value.constant() != nullptr; });
}

Pattern any_scalar() {
  return such_that([](Value value) { return value.constant() && value.size() == 1; });
}

Pattern any_float32() {
  return such_that([](Value value) { return value.dtype() == DType::f32; });
}

Pattern any_pointwise() {
  return such_that([](Value value) { return is_pointwise(value.node().op); });
}

Pattern either(std::vector<Pattern> choices) {
  return Pattern(Term{.choices = std::move(choices)});
}

Pattern once(const Pattern& pattern) {
  return Pattern(Term{.choices = {pattern}, .only_use = true});
}

bool Match::search(const Pattern& pattern, Value value, const std::function<bool()>& accept) {
  if (!fits_here(pattern.term(), value)) return false;  // Nearly every search ends here.
  bound_.clear();
  goals_ = {{&pattern.term(), value}};
  return solve(accept);
}

bool Match::fits_here(const Term& term, Value value) const {
  if (!value) return false;
  const Node& node = value.node();
  if (term.kind != nullptr) {
    return node.op.kind() == term.kind && node.inputs.size() == term.operands.size() &&
           (!term.op || node.op == *term.op);
  }
  if (term.number) {
    return as_scalar(value) ==
           (value.dtype() == DType::f32 ? static_cast<float>(*term.number) : *term.number);
  }
  return (!term.only_use || uses_[value] == 1) && (!term.accepts || term.accepts(value));
}

// A backtracking search. On failure, both stacks are left as they were found.
bool Match::solve(const std::function<bool()>& accept) {
  if (goals_.empty()) return accept();
  const Pair goal = goals_.back();
  goals_.pop_back();
  if (const auto known = std::ranges::find(bound_, goal.first, &Pair::first);
      known != bound_.end()) {
    if (known->second == goal.second && solve(accept)) return true;
  } else if (fits_here(*goal.first, goal.second)) {
    bound_.push_back(goal);
    if (solve_parts(*goal.first, goal.second, accept)) return true;
    bound_.pop_back();
  }
  goals_.push_back(goal);
  return false;
}

bool Match::solve_parts(const Term& term, Value value, const std::function<bool()>& accept) {
  for (const Pattern& choice : term.choices) {
    goals_.emplace_back(&choice.term(), value);
    if (solve(accept)) return true;
    goals_.pop_back();
  }
  if (!term.choices.empty()) return false;

  const std::size_t count = term.operands.size();
  const std::size_t orders = count == 2 && value.node().op.commutes() ? 2 : 1;
  for (std::size_t swap = 0; swap < orders; ++swap) {
    for (std::size_t i = count; i-- > 0;) {
      goals_.emplace_back(&term.operands[i].term(), value.node().inputs[i ^ swap]);
    }
    if (solve(accept)) return true;
    goals_.resize(goals_.size() - count);
  }
  return false;
}

Value Match::operator[](const Pattern& part) const {
  const auto found = std::ranges::find(bound_, &part.term(), &Pair::first);
  return found == bound_.end() ? Value() : found->second;
}

Value Match::build(const Pattern& pattern) const {
  if (const Value matched = (*this)[pattern]) return matched;
  const Term& term = pattern.term();
  if (term.number) return literal(root(), *term.number);
  Values inputs;
  for (const Pattern& operand : term.operands) inputs.push_back(build(operand));
  return make(term.op.value(), std::move(inputs));
}

const OriginPtr& Match::origin_for(const Op& op) const {
  const auto same = std::ranges::find_if(bound_, [&](const Pair& pair) {
    return pair.first->kind != nullptr && pair.second.node().op.label() == op.label();
  });
  return (same == bound_.end() ? root() : same->second).node().origin;
}

}  // namespace bitmill

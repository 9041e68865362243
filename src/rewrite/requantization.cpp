#include "rewrite/requantization.h"
#include <algorithm>
#include <cmath>

namespace bitmill {
namespace {

/// times / over. Each may be null. The division comes last, as in ONNX's QLinearConv.
struct Factor {
  Value times;
  Value over;

  Value operator()(Value x) const {
    if (times) x = x * times;
    return over ? x / over : x;
  }
  Factor with(Value more) const { return {times ? more * times : more, over}; }
};

/// A value, and a constant (or null) that is yet to be added to it.
struct Sum {
  Value terms;
  Value constant;

  Sum plus(Value more) const {
    return {terms, constant && more ? constant + more : (more ? more : constant)};
  }
};

bool all_are(Value constant, auto&& test) { return std::ranges::all_of(to_reals(constant), test); }

bool is_finite_constant(Value x) {
  return x.constant() && with_rank(x.shape(), 1).back() == x.size() &&
         all_are(x, [](double number) { return std::isfinite(number); });
}

template <class F>
bool is(Value y) {
  return y.node().op == Elementwise::of<F>();
}

Value operand(Value y, std::size_t index) {
  const Values& x = y.node().inputs;
  return x[y.node().op.commutes() && x[0].constant() ? 1 - index : index];
}

bool is_from_integers(Value y) {
  return made_by<Convert>(y) != nullptr && !is_float(operand(y, 0).dtype());
}

bool is_dequantized(Value y) {
  return is<fn::Multiply>(y) && is_from_integers(operand(y, 0)) &&
         is_finite_constant(operand(y, 1));
}

/// Pushes a factor from the result of an expression down to its leaves, and gathers the offsets.
class Folder {
 public:
  explicit Folder(const Match& match) : match_(match) {}

  bool has_gained() const { return saved_ > 0 && has_integers_; }

  Value fold(Value y, const Factor& factor) {
    const Sum sum = gather(y, factor);
    if (!sum.constant || all_are(sum.constant, std::logical_not())) return sum.terms;
    --saved_;
    return sum.terms + sum.constant;
  }

 private:
  Sum gather(Value y, const Factor& factor) {
    if (is_from_integers(y)) return gather_integers(y, factor);
    // Dequantization is repeated for each of its readers anyway.
    if (made_by<Elementwise>(y) == nullptr || --budget_ < 0 ||
        (match_.uses(y) > 1 && !is_dequantized(y))) {
      return scaled(y, factor);
    }
    if (is<fn::Clamp>(y)) return gather_clamp(y, factor);
    if (y.node().inputs.size() != 2) return scaled(y, factor);
    const Value a = operand(y, 0);
    const Value b = operand(y, 1);
    if (!is_finite_constant(b)) return gather_pair(y, factor);

    ++saved_;
    if (is<fn::Multiply>(y)) return gather(a, factor.with(b));
    if (is<fn::Add>(y) || is<fn::Subtract>(y)) {
      return gather(a, factor).plus(factor(is<fn::Add>(y) ? b : -b));
    }
    if (is<fn::Divide>(y) && all_are(b, [](double divisor) { return std::abs(divisor) > 1e-30; })) {
      ++saved_;  // A division costs more than the rest.
      return gather(a, {factor.times, factor.over ? b * factor.over : b});
    }
    --saved_;
    return scaled(y, factor);
  }

  Sum gather_pair(Value y, const Factor& factor) {
    Value a = operand(y, 0);
    Value b = operand(y, 1);
    if (is<fn::Add>(y)) {
      const Sum first = gather(a, factor);
      const Sum second = gather(b, factor);
      return Sum{first.terms + second.terms, first.constant}.plus(second.constant);
    }
    if (!is<fn::Multiply>(y)) return scaled(y, factor);
    if (a.size() < b.size()) std::swap(a, b);  // The smaller takes all the factors.
    if (!is_dequantized(a)) return {a * fold(b, factor), {}};
    ++saved_;
    return {operand(a, 0) * fold(b, factor.with(operand(a, 1))), {}};
  }

  /// The zero point of a code joins the offsets.
  Sum gather_integers(Value y, const Factor& factor) {
    has_integers_ = true;
    const Value whole = operand(y, 0);
    if (!is<fn::Subtract>(whole) || !as_scalar(operand(whole, 1)) ||
        !is_from_integers(operand(whole, 0))) {
      return scaled(y, factor);
    }
    const Value codes = operand(operand(whole, 0), 0);
    if (codes.dtype() != DType::u8) return scaled(y, factor);
    ++saved_;
    return scaled(convert(codes, DType::f32), factor)
        .plus(factor(-convert(operand(whole, 1), DType::f32)));
  }

  /// The bounds must stay numbers, or the clamp would leave the registers.
  Sum gather_clamp(Value y, const Factor& factor) {
    Values x = y.node().inputs;
    if (!all_are(factor(literal(y, 1)), [](double number) { return number > 0; })) {
      return scaled(y, factor);
    }
    for (Value& bound : std::span(x).last(2)) {
      if (!as_scalar(bound)) return scaled(y, factor);
      const std::vector<double> bounds = to_reals(factor(bound));
      if (std::ranges::count(bounds, bounds[0]) != std::ssize(bounds)) return scaled(y, factor);
      bound = literal(y, bounds[0]);
    }
    return {clamp(fold(x[0], factor), x[1], x[2]), {}};
  }

  Sum scaled(Value y, const Factor& factor) {
    if (!factor.times && !factor.over) return {y, {}};
    --saved_;
    return {y * factor(literal(y, 1)), {}};
  }

  const Match& match_;
  int saved_ = 0;
  int budget_ = 32;
  bool has_integers_ = false;
};

}  // namespace

Value fold_requantization(const Match& match) {
  const Values& operands = match.root().node().inputs;
  if (operands[0].dtype() != DType::f32) return {};
  Folder folder(match);
  const Value x = folder.fold(operands[0], {});
  return folder.has_gained() ? to_code(x, operands[1]) : Value();
}

}  // namespace bitmill

#include "rewrite/requantization.h"
#include <algorithm>
#include <cmath>

namespace bitmill {
namespace {

/// x * times / over + plus. Each may be null. The division comes last, as ONNX's QLinearConv has
/// it.
struct Affine {
  Value times;
  Value over;
  Value plus;

  /// Without the offset.
  Value scale(Value x) const {
    if (times) x = x * times;
    return over ? x / over : x;
  }
  Value operator()(Value x) const { return plus ? scale(x) + plus : scale(x); }
};

bool is_finite_constant(Value x) {
  return x.constant() && with_rank(x.shape(), 1).back() == x.size() &&
         std::ranges::all_of(to_reals(x), [](double number) { return std::isfinite(number); });
}

bool all_are(Value constant, auto&& test) { return std::ranges::all_of(to_reals(constant), test); }

/// Pushes an affine map from the result of an expression down to its leaves.
class Folder {
 public:
  explicit Folder(const Match& match) : match_(match) {}

  bool has_gained() const { return saved_ > 0 && has_integers_; }

  Value fold(Value y, Affine map) {
    const auto* function = made_by<Elementwise>(y);
    Values x = y.node().inputs;
    if (function == nullptr || --budget_ < 0) return finish(y, map);
    if (function->commutes() && x[0].constant()) std::swap(x[0], x[1]);
    const auto is = [&]<class F>(F) { return *function == Elementwise::of<F>(); };
    const bool has_constant = x.size() == 2 && is_finite_constant(x[1]);
    // Dequantization is repeated for each of its readers anyway.
    if (match_.uses(y) > 1 && !(has_constant && is(fn::Multiply{}) && is_from_integers(x[0])))
      return finish(y, map);

    if (has_constant && is(fn::Multiply{})) {
      map.times = map.times ? x[1] * map.times : x[1];
    } else if (has_constant && is(fn::Divide{}) &&
               all_are(x[1], [](double divisor) { return std::abs(divisor) > 1e-30; })) {
      map.over = map.over ? x[1] * map.over : x[1];
      ++saved_;  // A division costs more than the rest.
    } else if (has_constant && (is(fn::Add{}) || is(fn::Subtract{}))) {
      map.plus = map(is(fn::Add{}) ? x[1] : -x[1]);
    } else if (is(fn::Add{})) {
      return fold(x[0], map) + fold(x[1], {map.times, map.over, {}});
    } else if (is(fn::Multiply{})) {
      return finish(fold(x[0], {map.times, map.over, {}}) * x[1], {{}, {}, map.plus});
    } else {
      return is(fn::Clamp{}) ? fold_clamp(y, map) : finish(y, map);
    }
    ++saved_;
    return fold(x[0], map);
  }

 private:
  static bool is_from_integers(Value x) {
    return made_by<Convert>(x) != nullptr && !is_float(x.node().inputs[0].dtype());
  }

  /// The bounds must stay numbers, or the clamp would leave the registers.
  Value fold_clamp(Value y, const Affine& map) {
    Values x = y.node().inputs;
    if (!all_are(map.scale(literal(y, 1)), [](double factor) { return factor > 0; }))
      return finish(y, map);
    for (Value& bound : std::span(x).last(2)) {
      if (!as_scalar(bound)) return finish(y, map);
      const std::vector<double> bounds = to_reals(map(bound));
      if (std::ranges::count(bounds, bounds[0]) != std::ssize(bounds)) return finish(y, map);
      bound = literal(y, bounds[0]);
    }
    return clamp(fold(x[0], map), x[1], x[2]);
  }

  Value finish(Value y, const Affine& map) {
    has_integers_ = has_integers_ || is_from_integers(y);
    if (map.times || map.over) {
      y = y * map.scale(literal(y, 1));
      --saved_;
    }
    if (!map.plus || all_are(map.plus, std::logical_not())) return y;
    --saved_;
    return y + map.plus;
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

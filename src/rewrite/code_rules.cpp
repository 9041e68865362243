// Rules that keep activations as codes between layers.
#include <algorithm>
#include <numeric>
#include "ops/codes.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "rewrite/levels.h"
#include "rewrite/requantization.h"
#include "rewrite/rule.h"
#include "rewrite/thresholds.h"

namespace bitmill {
namespace {

/// Pointwise operators with constants, all of which lead from one source to one result.
class Unary {
 public:
  using Test = std::function<bool(Value)>;

  /// Empty unless there are some between `y` and a source, and `allows` each of their results.
  static std::optional<Unary> find(Value y, const Test& is_source, const Test& allows) {
    Unary unary;
    return !y.node().is_leaf() && unary.collect(y, is_source, allows) && unary.source_
               ? std::optional(unary)
               : std::nullopt;
  }

  Value source() const { return source_; }

  Value operator()(Value x) const {
    std::vector<std::pair<Value, Value>> copies{{source_, x}};
    for (const Value step : steps_) {
      Values inputs = step.node().inputs;
      for (Value& input : inputs) {
        if (input.constant() && input.size() == 1) input = reshape(input, {});
        if (!input.constant()) {
          input = std::ranges::find(copies, input, &std::pair<Value, Value>::first)->second;
        }
      }
      copies.emplace_back(step, make(step.node().op, inputs));
    }
    return copies.back().second;
  }

  /// Its value at each code, if the source is uint8.
  Value table() const {
    std::vector<std::uint8_t> codes(256);
    std::iota(codes.begin(), codes.end(), 0);
    return (*this)(source_.graph().constant(Tensor::of({256}, codes)));
  }

 private:
  bool collect(Value y, const Test& is_source, const Test& allows) {
    if (!is_pointwise(y.node().op) || !allows(y) || --budget_ < 0) return false;
    for (const Value x : y.node().inputs) {
      if (x.constant() || x == source_ || std::ranges::count(steps_, x) > 0) continue;
      if (!source_ && is_source(x)) {
        source_ = x;
      } else if (!collect(x, is_source, allows)) {
        return false;
      }
    }
    steps_.push_back(y);
    return true;
  }

  Value source_;
  Values steps_;  ///< Each after those that it reads.
  int budget_ = 64;
};

template <class F>
bool is(Value y) {
  return y.node().op == Elementwise::of<F>();
}

bool has_scalar_constants(Value y) {
  return std::ranges::none_of(y.node().inputs,
                              [](Value x) { return x.constant() && x.size() > 1; });
}

/// It cannot fail, whatever code it is tried on.
bool is_total(Value y) {
  return has_scalar_constants(y) &&
         (is_float(y.dtype()) || !(is<fn::Divide>(y) || is<fn::Mod>(y) || is<fn::FloorMod>(y)));
}

bool is_positive(Value x) {
  return x.constant() && std::ranges::all_of(to_reals(x), [](double number) {
           return number > 0 && std::isfinite(number);
         });
}

/// It never falls as its first operand rises, and its other operands are the same at every pixel.
bool is_rising(Value y) {
  const Values& operands = y.node().inputs;
  const auto by_channel = [](Value x) {
    return x.constant() && with_rank(x.shape(), 1).back() == x.size();
  };
  if (operands[0].dtype() != DType::f32 ||
      !std::all_of(operands.begin() + 1, operands.end(), by_channel)) {
    return false;
  }
  const fn::Trend trend =
      made_by<Elementwise>(y) == nullptr ? fn::Trend::none : made_by<Elementwise>(y)->trend();
  return trend == fn::Trend::rising ||
         (trend != fn::Trend::none && operands.size() == 2 && is_positive(operands[1]));
}

std::size_t picked_inputs(Value y) { return y.node().op.picked_inputs(y.node().inputs.size()); }

/// The same operator on a function of its inputs.
Value picked_from(Value y, auto&& function) {
  Values inputs = y.node().inputs;
  for (Value& input : std::span(inputs).first(picked_inputs(y))) input = function(input);
  return make(y.node().op, inputs);
}

Value tabulate(Value y) {
  const auto unary = Unary::find(
      y, [](Value x) { return x.dtype() == DType::u8 && made_by<Lookup>(x) == nullptr; }, is_total);
  if (!unary) return {};
  const Lookup lookup = Lookup::of(unary->table());
  if (std::ranges::all_of(lookup.table,
                          [code = 0](int entry) mutable { return entry == code++; })) {
    return unary->source();
  }
  return y.node().inputs[0] == unary->source() && made_by<Lookup>(y) != nullptr
             ? Value()
             : make(lookup, {unary->source()});
}

/// op(f(codes)) = f(op(codes)). Transposes and reshapes go the other way, by the layout rules.
Value pick_codes(Value y) {
  const bool is_pool = made_by<Pool>(y) != nullptr;
  if (picked_inputs(y) == 0 || is_code(y.dtype())) return {};
  const auto unary = Unary::find(
      y.node().inputs[0], [](Value x) { return x.dtype() == DType::u8; }, is_total);
  if (!unary || unary->source().shape() != y.node().inputs[0].shape()) return {};
  if (is_pool) {
    const std::vector<double> table = to_reals(unary->table());
    if (std::ranges::adjacent_find(table, std::not_fn(std::less_equal())) != table.end()) return {};
  }
  return (*unary)(picked_from(y, [&](Value) { return unary->source(); }));
}

/// quantize(op(x...)) = op(quantize(x)...), for a concatenation, a gather that repeats, or a max
/// pool.
Value quantize_early(const Match& match) {
  const auto is_source = [&](Value x) {
    const bool grows = made_by<Gather>(x) != nullptr && x.size() >= x.node().inputs[0].size();
    return (grows || made_by<Concat>(x) != nullptr || made_by<Pool>(x) != nullptr) &&
           picked_inputs(x) > 0 && match.uses(x) == 1 && x.shape() == match.root().shape();
  };
  const auto is_private = [&](Value y) { return y == match.root() || match.uses(y) == 1; };
  std::optional<Unary> unary = Unary::find(
      match.root(), is_source, [&](Value y) { return is_private(y) && has_scalar_constants(y); });
  if (!unary || made_by<Pool>(unary->source()) != nullptr) {
    unary = Unary::find(match.root(), is_source,
                        [&](Value y) { return is_private(y) && is_rising(y); });
    if (unary && made_by<Pool>(unary->source()) == nullptr) return {};
  }
  return unary ? picked_from(unary->source(), *unary) : Value();
}

Value flipped(Value x) {
  return made_by<FlipSign>(x) != nullptr ? x.node().inputs[0] : make(FlipSign{}, {x});
}

Value sink_flip(Value y) {
  const auto is_flip = [](Value x) { return made_by<FlipSign>(x) != nullptr; };
  return std::ranges::any_of(std::span(y.node().inputs).first(picked_inputs(y)), is_flip)
             ? make(FlipSign{}, {picked_from(y, flipped)})
             : Value();
}

/// Whether a clamp before a quantization leaves every code within reach.
bool spans_all_codes(Value low, Value high, Value zero) {
  return *as_scalar(low) + *as_scalar(zero) < 0.5 && *as_scalar(high) + *as_scalar(zero) > 254.5;
}

}  // namespace

Rules code_rules() {
  const Pattern x;
  const Pattern y;
  const Pattern low = any_scalar();
  const Pattern high = any_scalar();
  const Pattern zero = any_scalar();
  const auto of_type = [](DType dtype) {
    return such_that([=](Value value) { return value.dtype() == dtype; });
  };
  return {
      rule("cancel-sign-flips", any<FlipSign>(any<FlipSign>(x)), x),
      rule("sink-sign-flip", of_type(DType::i8), sink_flip),
      rule("clamp-unsigned", clamp(any<FlipSign>(x), low, high),
           [=](const Match& m) {
             return m[x].dtype() == DType::u8
                        ? flipped(clamp(m[x], flipped(m[low]), flipped(m[high])))
                        : Value();
           }),
      rule("thresholds", of_type(DType::u8), skip_to_thresholds),
      rule("tabulate", of_type(DType::u8), tabulate),
      rule("pick-codes", either({any<Slice>(x), any<Pool>(x), any<Gather>(x, y)}), pick_codes),
      rule("quantize-early", to_code(x, zero), quantize_early),
      rule("drop-clamp-before-quantize", to_code(clamp(x, low, high), zero), to_code(x, zero))
          .when([=](const Match& m) { return spans_all_codes(m[low], m[high], m[zero]); }),
      // A few levels are far apart, so a tie that moved would matter.
      rule("fold-requantization", to_code(x, y), fold_requantization).when([](const Match& m) {
        return levels_of(m.root()).count == 0;
      }),
  };
}

}  // namespace bitmill

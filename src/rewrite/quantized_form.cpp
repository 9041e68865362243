#include "rewrite/quantized_form.h"
#include <algorithm>
#include <cmath>
#include "ops/codes.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/quantization.h"

namespace bitmill {
namespace {

using Form = std::optional<QuantizedForm>;

Spread spread_of(Value numbers, Index rank) {
  constexpr Index kMostCompared = 16384;
  Dims runs = Dims::filled(rank, 1);
  const Making making = making_of(numbers);
  if (const auto* repeat = making.op.as<Repeat>(); repeat != nullptr && numbers.rank() == rank) {
    runs[repeat->axis] = repeat->block;
    numbers = making.inputs[0];
  }
  if (numbers.constant() && numbers.size() > 1 && numbers.size() <= kMostCompared) {
    const std::vector<double> all = to_reals(numbers);
    if (std::ranges::count(all, all[0]) == numbers.size()) numbers = literal(numbers, all[0]);
  }
  return {reshape(numbers, with_rank(numbers.shape(), rank)), runs};
}

/// In float32, unless the two have one type. Empty if their runs differ.
Spread combined(const Spread& a, const Spread& b, const Notation<Elementwise>& function) {
  Dims runs = a.runs;
  for (Index axis = 0; axis < runs.size(); ++axis) {
    if (a.numbers.shape()[axis] == 1) runs[axis] = b.runs[axis];
    if (b.numbers.shape()[axis] > 1 && b.runs[axis] != runs[axis]) return {};
  }
  const DType dtype = a.numbers.dtype() == b.numbers.dtype() ? a.numbers.dtype() : DType::f32;
  return {function(convert(a.numbers, dtype), convert(b.numbers, dtype)), runs};
}

/// A row-major position is a number whose digits have these bases. Along some, the spread varies.
struct Digit {
  Index base;
  bool varies;
};

/// The most significant comes last. Empty if a run is cut short.
std::vector<Digit> digits_of(const Spread& spread, const Shape& shape) {
  std::vector<Digit> digits{{1, false}};
  const auto add = [&](Index base, bool varies) {
    if (base > 1 && digits.back().varies != varies) digits.push_back({1, varies});
    digits.back().base *= base;
  };
  for (Index axis = shape.size(); axis-- > 0;) {
    const Index count = spread.numbers.shape()[axis];
    if (count > 1 && count * spread.runs[axis] != shape[axis]) return {};
    add(shape[axis] / count, false);
    add(count, true);
  }
  return digits;
}

Spread reshaped(const Spread& spread, const Shape& from, const Shape& to) {
  std::vector<Digit> digits = digits_of(spread, from);
  Shape compact;
  Shape full;
  Shape counts;
  Dims runs;
  for (const Index extent : to) {
    Index run = 1;
    for (Index rest = extent; rest > 1;) {
      if (digits.empty() || full.size() == kMaxRank) return {};
      Digit& digit = digits.back();
      const Index part = std::min(rest, digit.base);
      if (rest % part != 0 || digit.base % part != 0) return {};
      rest /= part;
      if (rest == 1 && !digit.varies) run = part;
      compact.push_back(digit.varies ? part : 1);
      full.push_back(part / run);
      if ((digit.base /= part) == 1) digits.pop_back();
    }
    counts.push_back(extent / run);
    runs.push_back(run);
  }
  return {reshape(broadcast(reshape(spread.numbers, compact), full), counts), runs};
}

/// The spread after its tensor has gone through a view or a pad. Empty if there is none like it.
Spread moved(const Spread& spread, const Op& op, const Shape& from, const Shape& to) {
  const Shape& counts = spread.numbers.shape();
  if (spread.numbers.size() == 1) return spread_of(reshape(spread.numbers, {}), to.size());
  if (op.as<Reshape>() != nullptr) return reshaped(spread, from, to);
  if (const auto* turn = op.as<Transpose>()) {
    return {transpose(spread.numbers, turn->order), spread.runs.pick(turn->order)};
  }
  if (const auto* cut = op.as<Slice>(); cut != nullptr && counts[cut->axis] > 1) {
    return spread.runs[cut->axis] == 1 ? Spread{make(op, {spread.numbers}), spread.runs} : Spread();
  }
  for (Index axis = 0; axis < counts.size(); ++axis) {
    if (to.size() != from.size() || (counts[axis] > 1 && from[axis] != to[axis])) return {};
  }
  return spread;
}

class Finder {
 public:
  Form find(Value value) {
    if (is_code(value.dtype())) return QuantizedForm{value};
    if (value.size() == 0 || --budget_ < 0) return {};
    const auto [op, inputs] = making_of(value);
    if (const auto* conversion = op.as<Convert>()) return converted(*conversion, inputs[0]);
    if (const auto* function = op.as<Elementwise>()) {
      return computed(*function, inputs, value.shape());
    }
    if (op.as<Concat>() != nullptr) return joined(op, inputs);
    if (op.is_view() || (op.as<Pad>() != nullptr && as_scalar(inputs[1]) == 0)) {
      return viewed(op, inputs[0], value.shape());
    }
    return {};
  }

 private:
  /// Weights that pass through float16 are not rounded there.
  Form converted(const Convert& conversion, Value x) {
    const bool keeps_value = conversion.to == DType::f32 || is_code(x.dtype()) ||
                             conversion.is_implied || (x.constant() && is_float(conversion.to));
    const bool holds_codes = is_float(conversion.to) || conversion.to == DType::i32;
    return keeps_value && holds_codes && conversion.to != DType::bf16 ? find(x) : Form();
  }

  Form computed(Elementwise function, Values operands, const Shape& shape) {
    const bool divides = function == Elementwise::of<fn::Divide>();
    const bool scales = divides || function == Elementwise::of<fn::Multiply>();
    const bool adds = function == Elementwise::of<fn::Add>();
    if (!scales && !adds && function != Elementwise::of<fn::Subtract>()) return {};
    const auto rank = [](Value x) { return std::pair(!x.constant(), x.size()); };
    if (function.commutes() && rank(operands[0]) < rank(operands[1])) {
      std::swap(operands[0], operands[1]);
    }
    if (operands[0].shape() != shape || (!operands[1].constant() && operands[1].size() > 1)) {
      return {};
    }
    Form form = find(operands[0]);
    if (!form || (scales && !is_float(operands[1].dtype()))) return {};

    Spread numbers = spread_of(operands[1], shape.size());
    if (divides) numbers.numbers = 1 / numbers.numbers;
    if (scales) {
      form->scale =
          form->scale ? combined(form->scale, numbers, function_of<fn::Multiply>) : numbers;
      return form->scale ? form : Form();
    }
    if (adds) numbers.numbers = -numbers.numbers;
    if (form->scale) numbers = combined(numbers, form->scale, function_of<fn::Divide>);
    form->zero =
        form->zero && numbers ? combined(form->zero, numbers, function_of<fn::Add>) : numbers;
    return form->zero ? form : Form();
  }

  Form viewed(const Op& op, Value x, const Shape& shape) {
    Form form = find(x);
    if (!form) return {};
    Values inputs{form->codes};
    if (!op.is_view()) {
      const Value fill = form->as_whole_zero(form->zero ? form->zero.as_uniform() : literal(x, 0));
      if (!fill) return {};
      inputs.push_back(convert(fill, form->codes.dtype()));
    }
    for (Spread* spread : {&form->zero, &form->scale}) {
      if (*spread && !(*spread = moved(*spread, op, x.shape(), shape))) return {};
    }
    form->codes = make(op, inputs);
    return form;
  }

  Form joined(const Op& op, const Values& parts) {
    const auto are_equal = [](const Spread& a, const Spread& b) {
      return a && b ? as_scalar(a.numbers) && as_scalar(a.numbers) == as_scalar(b.numbers)
                    : !a && !b;
    };
    Form first;
    Values codes;
    for (const Value part : parts) {
      const Form form = find(part);
      if (codes.empty()) first = form;
      if (!form || form->codes.dtype() != first->codes.dtype() ||
          !are_equal(form->zero, first->zero) || !are_equal(form->scale, first->scale)) {
        return {};
      }
      codes.push_back(form->codes);
    }
    first->codes = make(op, codes);
    return first;
  }

  int budget_ = 256;
};

/// Whether codes come from a rounding in this graph, and not as such from outside.
bool is_rounded_here(Value codes) {
  while (!codes.node().is_leaf() && is_code(codes.node().inputs[0].dtype())) {
    codes = codes.node().inputs[0];
  }
  return !codes.node().is_leaf() || codes.constant();
}

}  // namespace

Value Spread::as_uniform() const { return numbers.size() == 1 ? reshape(numbers, {}) : Value(); }

Value Spread::along(Index axis) const {
  if (numbers.size() == 1) return as_uniform();
  return numbers.size() == numbers.shape()[axis] && runs[axis] == 1
             ? reshape(numbers, {numbers.size()})
             : Value();
}

// A FakeQuantize gives ranges, and where a file holds those as float16, the zero point that follows
// from them is off by up to 1/16.
Value QuantizedForm::as_whole_zero(Value numbers) const {
  if (!numbers) return {};
  const auto lowest_of = [](Value x) { return x.dtype() == DType::i8 ? -128.0 : 0.0; };
  const double lowest = lowest_of(codes);
  if (!numbers.constant()) {
    const Form form = numbers.dtype() == DType::i32 ? quantized_form(numbers) : Form();
    return form && (form->zero ? as_scalar(form->zero.numbers) : 0) ==
                       lowest_of(form->codes) - lowest
               ? numbers
               : Value();
  }
  const double slack = is_rounded_here(codes) ? 1.0 / 16 : 0;
  std::vector<std::int32_t> wholes;
  for (const double number : to_reals(numbers)) {
    const double whole = std::round(number);
    if (!(std::abs(number - whole) <= slack && whole >= lowest && whole <= lowest + 255)) return {};
    wholes.push_back(static_cast<std::int32_t>(whole));
  }
  return numbers.graph().constant(Tensor::of(numbers.shape(), wholes));
}

Form quantized_form(Value value) { return Finder().find(value); }

bool has_integer_layers(const Graph& graph) {
  return std::ranges::any_of(graph.schedule(), [](const Node* node) {
    return (node->op.as<Convolution>() != nullptr || node->op.as<MatMul>() != nullptr) &&
           quantized_form(node->inputs[1]) && quantized_form(node->inputs[0]);
  });
}

}  // namespace bitmill

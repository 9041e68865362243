// CVM's elementwise operators. docs/exact.md gives their meanings.
#include <numbers>
#include "formats/cvm/node.h"
#include "ops/selection.h"

namespace bitmill::cvm {
namespace {

using N = Node&;
using Binary = Value (*)(N, Value, Value);

Value whole(Value truth) { return convert(truth, DType::i32); }
Value truth(Value x) { return convert(x, DType::boolean); }

/// How many of the sorted `steps` x reaches.
Value steps_reached(Value x, const std::vector<std::int32_t>& steps) {
  return whole(
      make(SearchSorted{true}, {x.graph().constant(Tensor::of({std::ssize(steps)}, steps)), x}));
}

/// The logarithm, rounded down; 0 for x < 1.
Value whole_logarithm(Value x, double base) {
  std::vector<std::int32_t> steps;
  for (double power = base; power < 0x1p31; power *= base) {
    steps.push_back(static_cast<std::int32_t>(std::ceil(power)));
  }
  return steps_reached(x, steps);
}

/// round(f(x / 2^in_bits) * 2^out_bits), with ties up. Beyond 16, f has stopped changing.
Value by_table(N node, double (*function)(double)) {
  const Index unit = Index{1} << node.between("in_bits", 0, 10, "0");
  const Index scale = Index{1} << node.between("out_bits", 0, 16, "0");
  std::vector<std::int32_t> table;
  for (Index x = -16 * unit; x <= 16 * unit; ++x) {
    const double y = function(static_cast<double>(x) / static_cast<double>(unit));
    table.push_back(static_cast<std::int32_t>(std::floor(y * static_cast<double>(scale) + 0.5)));
  }
  const Value x = clamp(node.input(), -16 * unit, 16 * unit) + 16 * unit;
  return gather(x.graph().constant(Tensor::of({std::ssize(table)}, table)), 0, x);
}

template <class F>
Value plainly(N /*node*/, Value a, Value b) {
  return function_of<F>(a, b);
}

/// Zero for a divisor of zero.
template <class F>
Value dividing(N node, Value a, Value b) {
  if (node.bounds(b).low > 0 || node.bounds(b).high < 0) return function_of<F>(a, b);
  return where(truth(b), function_of<F>(a, where(truth(b), b, 1)), 0);
}

Value shifted_left(N node, Value x, Value count) {
  return function_of<fn::ShiftLeft>(x, node.clamped(count, 0, 32));
}
Value shifted_right(N node, Value x, Value count) {
  return shift_right(x, node.clamped(count, 0, 31));
}

template <class F, bool Negated = false>
Value comparing(N /*node*/, Value a, Value b) {
  return whole(Negated ? logical_not(function_of<F>(a, b)) : function_of<F>(a, b));
}

/// The format's rule for the result's precision.
enum class Growth { unstated, first, larger, carry, product };

template <Binary Function, Growth Rule = Growth::unstated>
Value broadcasting(N node) {
  const Index a = node.precision(0);
  const Index b = node.precision(1);
  const Index rules[] = {0, a, std::max(a, b), std::max(a, b) + 1, a + b};
  if (Rule != Growth::unstated) node.precisions = {rules[static_cast<int>(Rule)]};
  return Function(node, node.input(0), node.input(1));
}

template <Binary Function, Growth Rule = Growth::unstated>
Value elementwise(N node) {
  require(node.input(0).shape() == node.input(1).shape(), "its inputs {} and {} differ in shape",
          node.input(0).shape(), node.input(1).shape());
  return broadcasting<Function, Rule>(node);
}

template <Binary Function, bool ScalarFirst = false>
Value with_scalar(N node) {
  const Value scalar = literal(node.input(), static_cast<double>(node.integer("scalar")));
  return ScalarFirst ? Function(node, scalar, node.input()) : Function(node, node.input(), scalar);
}

template <class F>
Value logical(N node) {
  return whole(function_of<F>(truth(node.input(0)), truth(node.input(1))));
}

Value of_same_precision(N node, Value y) {
  node.precisions = {node.precision()};
  return y;
}

Value rectified(N node) {
  return of_same_precision(node, node.clamped(node.input(), 0, reach(32)));
}

Value to_stated_precision(N node, Value y) {
  node.flag("is_sign", true);  // The format ignores it.
  node.precisions = {node.between("precision", 1, 32)};
  return node.saturated(y, node.precisions[0]);
}

/// Ties go up.
Value rounding_shift(N node) {
  const Index count = node.between("shift_bit", 1, 32);
  const Value x = node.input();
  const Index half = Index{1} << (count - 1);
  if (count == 32) return to_stated_precision(node, x * 0);
  return to_stated_precision(node, node.bounds(x).high + half <= reach(32)
                                       ? shift_right(x + half, count)
                                       : function_of<fn::MultiplyHigh>(x, (Index{1} << 30) / half));
}

Value saturating_shift(N node) {
  const Index count = node.between("shift_bit", 1, 32);
  require(node.precision() + count <= 32,
          "it could overflow: {} bits shifted by {} are more than 32", node.precision(), count);
  return to_stated_precision(node, node.input() * (Index{1} << count));
}

Value clip(N node) {
  const Index low = node.between("a_min", -reach(32), reach(32));
  const Index high = node.between("a_max", low + 1, reach(32));
  node.precisions = {bits(std::max(-low, high) + 1) + 1};
  return node.clamped(node.input(), low, high);
}

Value cast(N node) {
  node.expect("dtype", {"int32", "int16", "int8", "uint8", "bool"});
  const std::string_view dtype = node.text("dtype");
  if (dtype == "bool") return whole(truth(node.input()));
  if (dtype == "uint8") return node.clamped(node.input(), 0, 255);
  return node.saturated(node.input(), 8 * size_of(*parse_dtype(dtype)));
}

Value sum_of_inputs(N node) {
  const Values terms = node.inputs();
  node.text("num_args", "");  // The inputs say the same.
  Value sum;
  for (const Value term : terms) {
    require(term.shape() == terms[0].shape(), "its inputs {} and {} differ in shape",
            terms[0].shape(), term.shape());
    sum = sum ? sum + term : term;
  }
  return sum;
}

/// The format gives it the precision of its condition, which lets wider values through.
Value choose(N node) {
  const Value yes = node.input(1);
  const Shape& given = node.input().shape();
  require(node.input(2).shape() == yes.shape() &&
              (given == yes.shape() || given == yes.shape().first(1)),
          "{} cannot choose between {} and {}", given, yes.shape(), node.input(2).shape());
  node.precisions = {node.largest_precision()};
  return where(truth(reshape(node.input(), given + Shape::filled(yes.rank() - given.size(), 1))),
               yes, node.input(2));
}

}  // namespace

Translations arithmetic_operators() {
  using enum Growth;
  constexpr Binary kAdd = plainly<fn::Add>;
  constexpr Binary kSubtract = plainly<fn::Subtract>;
  constexpr Binary kMultiply = plainly<fn::Multiply>;
  constexpr Binary kDivide = dividing<fn::Divide>;
  Translations all = {
      {"__add_scalar__", with_scalar<kAdd>},
      {"__div_scalar__", with_scalar<kDivide>},
      {"__lshift_scalar__", with_scalar<shifted_left>},
      {"__mul_scalar__", with_scalar<kMultiply>},
      {"__pow_scalar__", [](N n) { return power(n.input(), n.between("scalar", 0, reach(32))); }},
      {"__rdiv_scalar__", with_scalar<kDivide, true>},
      {"__rshift_scalar__", with_scalar<shifted_right>},
      {"__rsub_scalar__", with_scalar<kSubtract, true>},
      {"__sub_scalar__", with_scalar<kSubtract>},
      {"abs", [](N n) { return of_same_precision(n, absolute(n.input())); }},
      {"broadcast_add", broadcasting<kAdd, carry>},
      {"broadcast_div", broadcasting<kDivide, first>},
      {"broadcast_equal", broadcasting<comparing<fn::Equal>>},
      {"broadcast_greater", broadcasting<comparing<fn::LessEqual, true>, first>},
      {"broadcast_greater_equal", broadcasting<comparing<fn::Less, true>>},
      {"broadcast_left_shift", broadcasting<shifted_left>},
      {"broadcast_less", broadcasting<comparing<fn::Less>>},
      {"broadcast_less_equal", broadcasting<comparing<fn::LessEqual>>},
      {"broadcast_max", broadcasting<plainly<fn::Maximum>, larger>},
      {"broadcast_min", broadcasting<plainly<fn::Minimum>>},
      {"broadcast_mod", broadcasting<dividing<fn::Mod>>},
      {"broadcast_mul", broadcasting<kMultiply, product>},
      {"broadcast_not_equal", broadcasting<comparing<fn::Equal, true>>},
      {"broadcast_right_shift", broadcasting<shifted_right>},
      {"broadcast_sub", broadcasting<kSubtract, carry>},
      {"cast", cast},
      {"clip", clip},
      {"cvm_clip", [](N n) { return to_stated_precision(n, n.input()); }},
      {"cvm_left_shift", saturating_shift},
      {"cvm_precision",
       [](N n) {
         n.precisions = {6};
         return whole_logarithm(absolute(n.input()), 2) + 1;
       }},
      {"cvm_right_shift", rounding_shift},
      {"elemwise_add", elementwise<kAdd, carry>},
      {"elemwise_div", elementwise<kDivide>},
      {"elemwise_mod", elementwise<dividing<fn::Mod>>},
      {"elemwise_mul", elementwise<kMultiply>},
      {"elemwise_sub", elementwise<kSubtract, carry>},
      {"elemwise_sum", sum_of_inputs},
      {"log", [](N n) { return whole_logarithm(n.input(), std::numbers::e); }},
      {"log2", [](N n) { return whole_logarithm(n.input(), 2); }},
      {"logical_and", logical<fn::And>},
      {"logical_not", [](N n) { return whole(logical_not(truth(n.input()))); }},
      {"logical_or", logical<fn::Or>},
      {"negative", [](N n) { return of_same_precision(n, 0 - n.input()); }},
      {"relu", rectified},
      {"sigmoid",
       [](N n) { return by_table(n, [](double x) { return 1 / (1 + series::exp(-x)); }); }},
      {"sqrt", [](N n) { return function_of<fn::WholeRoot>(n.input()); }},
      {"tanh", [](N n) { return by_table(n, series::tanh); }},
      {"where", choose},
  };
  constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
      {"__add_symbol__", "broadcast_add"},
      {"__div_symbol__", "broadcast_div"},
      {"__equal_symbol__", "broadcast_equal"},
      {"__greater_equal_symbol__", "broadcast_greater_equal"},
      {"__greater_symbol__", "broadcast_greater"},
      {"__left_shift_symbol__", "broadcast_left_shift"},
      {"__less_equal_symbol__", "broadcast_less_equal"},
      {"__less_symbol__", "broadcast_less"},
      {"__max_symbol__", "broadcast_max"},
      {"__min_symbol__", "broadcast_min"},
      {"__mod_symbol__", "broadcast_mod"},
      {"__mul_symbol__", "broadcast_mul"},
      {"__not_equal_symbol__", "broadcast_not_equal"},
      {"__right_shift_symbol__", "broadcast_right_shift"},
      {"__sub_symbol__", "broadcast_sub"},
      {"add", "broadcast_add"},
      {"div", "broadcast_div"},
      {"greater", "broadcast_greater"},
      {"less", "broadcast_less"},
      {"multiply", "broadcast_mul"},
      {"nn.relu", "relu"},
      {"subtract", "broadcast_sub"},
  };
  for (const auto& [alias, name] : kAliases) all.emplace(alias, Translation(all.at(name)));
  return all;
}

}  // namespace bitmill::cvm

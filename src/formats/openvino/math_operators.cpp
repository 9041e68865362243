// OpenVINO's elementwise operators and reductions.
#include "formats/openvino/operators.h"
#include "ops/einsum.h"
#include "ops/elimination.h"
#include "ops/quantization.h"

namespace bitmill::openvino {
namespace {

using L = const Layer&;

template <class F>
Value of_real(Value x) {
  return make(OnAnyNumber{Elementwise::of<F>()}, {x});
}

template <class F>
Value real(L layer) {
  return of_real<F>(layer.input());
}

Value gelu_of(L layer) {
  const bool exact = layer.choice<bool>("approximation_mode", {{"erf", true}, {"tanh", false}});
  return exact ? gelu(layer.input()) : tanh_gelu(layer.input());
}

Value round(L layer) {
  const bool to_even =
      layer.choice<bool>("mode", {{"half_to_even", true}, {"half_away_from_zero", false}});
  return to_even ? real<fn::Round>(layer) : round_half_away(layer.input());
}

Value along_axes(L layer, Reducer reducer, Value x) {
  return reduced(reducer, x, layer.input(1), layer.flag("keep_dims"));
}

template <Reducer R>
Value reduction(L layer) {
  return along_axes(layer, R, layer.input());
}

Value cumulative_sum(L layer) {
  const Value x = layer.input();
  const Value axis =
      layer.optional_input(1) ? convert(layer.input(1), DType::i64) : integers(x, {0});
  return make(Accumulate{Reducer::sum, layer.flag("exclusive"), layer.flag("reverse")}, {x, axis});
}

Value inverse_operator(L layer) {
  const Value x = transposed_if(layer.flag("adjoint"), layer.input());
  return as_type_of(make(Invert{}, {convert(x, DType::f64)}), x);
}

}  // namespace

Translations math_operators() {
  return {
      {"Abs", function<fn::Abs>},
      {"Acos", real<fn::Acos>},
      {"Acosh", real<fn::Acosh>},
      {"Add", function<fn::Add>},
      {"Asin", real<fn::Asin>},
      {"Asinh", real<fn::Asinh>},
      {"Atan", real<fn::Atan>},
      {"Atanh", real<fn::Atanh>},
      {"BitwiseAnd", function<fn::BitwiseAnd>},
      {"BitwiseLeftShift", function<fn::ShiftLeft>},
      {"BitwiseNot", function<fn::BitwiseNot>},
      {"BitwiseOr", function<fn::BitwiseOr>},
      {"BitwiseRightShift", function<fn::ShiftRight>},
      {"BitwiseXor", function<fn::BitwiseXor>},
      {"Ceiling", [](L l) { return -of_real<fn::Floor>(-l.input()); }},
      {"Clamp",
       [](L l) {
         return make(ClampBetween{l.precise("min"), l.precise("max")}, {l.input()});
       }},
      {"Cos", real<fn::Cos>},
      {"Cosh", real<fn::Cosh>},
      {"CumSum", cumulative_sum},
      {"Divide",
       [](L l) {
         return l.flag("m_pythondiv", true) ? make(FloorDivide{}, l.inputs())
                                            : function<fn::Divide>(l);
       }},
      {"Einsum", [](L l) { return make(Einsum{std::string(l.text("equation"))}, l.inputs()); }},
      {"Elu", [](L l) { return function_of<fn::Elu>(l.input(), l.real("alpha")); }},
      {"Equal", function<fn::Equal>},
      {"Erf", real<fn::Erf>},
      {"Exp", real<fn::Exp>},
      {"FakeQuantize", [](L l) { return make(FakeQuantize{l.integer("levels")}, l.inputs()); }},
      {"Floor", real<fn::Floor>},
      {"FloorMod", function<fn::FloorMod>},
      {"Gelu", gelu_of},
      {"Greater", swapped<fn::Less>},
      {"GreaterEqual", swapped<fn::LessEqual>},
      {"HardSigmoid", [](L l) { return clamp(l.input(0) * l.input(1) + l.input(2), 0, 1); }},
      {"HSigmoid", [](L l) { return clamp(l.input() + 3, 0, 6) / 6; }},
      {"HSwish", real<fn::HardSwish>},
      {"Inverse", inverse_operator},
      {"IsFinite", [](L l) { return less(absolute(l.input()), math::kInfinity); }},
      {"IsInf",
       [](L l) {
         return is_infinite(l.input(), l.flag("detect_negative", true),
                            l.flag("detect_positive", true));
       }},
      {"IsNaN", function<fn::IsNaN>},
      {"Less", function<fn::Less>},
      {"LessEqual", function<fn::LessEqual>},
      {"Log", real<fn::Log>},
      {"LogicalAnd", function<fn::And>},
      {"LogicalNot", function<fn::Not>},
      {"LogicalOr", function<fn::Or>},
      {"LogicalXor", [](L l) { return logical_not(function<fn::Equal>(l)); }},
      {"Maximum", function<fn::Maximum>},
      {"Minimum", function<fn::Minimum>},
      {"Mish", [](L l) { return mish(l.input()); }},
      {"Mod", function<fn::Mod>},
      {"Multiply", function<fn::Multiply>},
      {"Negative", function<fn::Negative>},
      {"NotEqual", [](L l) { return logical_not(function<fn::Equal>(l)); }},
      {"Power", function<fn::Power>},
      {"PReLU",
       [](L l) {
         return function_of<fn::PRelu>(l.input(), make(AlongChannels{}, {l.input(1), l.input()}));
       }},
      {"ReduceL1", [](L l) { return along_axes(l, Reducer::sum, absolute(l.input())); }},
      {"ReduceL2",
       [](L l) { return of_real<fn::Sqrt>(along_axes(l, Reducer::sum, l.input() * l.input())); }},
      {"ReduceLogicalAnd", reduction<Reducer::min>},
      {"ReduceLogicalOr", reduction<Reducer::max>},
      {"ReduceMax", reduction<Reducer::max>},
      {"ReduceMean", reduction<Reducer::mean>},
      {"ReduceMin", reduction<Reducer::min>},
      {"ReduceProd", reduction<Reducer::product>},
      {"ReduceSum", reduction<Reducer::sum>},
      {"ReLU", [](L l) { return relu(l.input()); }},
      {"Round", round},
      {"Select", [](L l) { return make(Select{}, l.inputs()); }},
      {"Selu", [](L l) { return function_of<fn::Elu>(l.input(0), l.input(1)) * l.input(2); }},
      {"Sigmoid", real<fn::Sigmoid>},
      {"Sign", function<fn::Sign>},
      {"Sin", real<fn::Sin>},
      {"Sinh", real<fn::Sinh>},
      {"SoftPlus", function<fn::SoftPlus>},
      {"SoftSign", [](L l) { return softsign(l.input()); }},
      {"Sqrt", real<fn::Sqrt>},
      {"SquaredDifference", [](L l) { return power(function<fn::Subtract>(l), 2); }},
      {"Subtract", function<fn::Subtract>},
      {"Swish",
       [](L l) {
         return l.input() * sigmoid(l.optional_input(1) ? l.input() * l.input(1) : l.input());
       }},
      {"Tan", real<fn::Tan>},
      {"Tanh", real<fn::Tanh>},
  };
}

}  // namespace bitmill::openvino

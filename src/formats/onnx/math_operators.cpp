// ONNX's elementwise operators and reductions.

#include "formats/onnx/operators.h"
#include "ops/einsum.h"
#include "ops/elimination.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

/// Applies a function of two operands from left to right.
template <class F>
Value chain(N node) {
  Value result;
  for (const Value x : node.inputs()) result = result ? function_of<F>(result, x) : x;
  return result;
}

Value bit_shift(N node) {
  const bool left = node.choice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}});
  return left ? function<fn::ShiftLeft>(node) : function<fn::ShiftRight>(node);
}

Value shrink(N node) {
  const Value x = node.input();
  return where(less(node.real("lambd", 0.5F), absolute(x)),
               x - function_of<fn::Sign>(x) * node.real("bias", 0), 0);
}

template <Reducer R>
Value running(N node) {
  return make(Accumulate{R, node.flag("exclusive"), node.flag("reverse")},
              {node.input(), convert(node.input(1), DType::i64)});
}

Value clip(N node) {
  const Value x = node.input();
  if (node.opset < 11) {
    constexpr float kLargest = std::numeric_limits<float>::max();
    return clamp(x, node.real("min", -kLargest), node.real("max", kLargest));
  }
  const auto bound = [&](std::size_t index, double fallback) {
    const Value given = node.optional_input(index);
    return given ? make(Squeeze{}, {given, {}}) : literal(x, fallback);
  };
  return clamp(x, bound(1, -math::kInfinity), bound(2, math::kInfinity));
}

Value gelu_exact_or_tanh(N node) {
  const bool exact = node.choice<bool>("approximate", {{"none", true}, {"tanh", false}});
  return exact ? gelu(node.input()) : tanh_gelu(node.input());
}

Value selu(N node) {
  return function_of<fn::Elu>(node.input(), node.real("alpha", 1.67326319F)) *
         node.real("gamma", 1.05070102F);
}

/// Reduces `x` along the node's axes.
Value along_axes(N node, Reducer reducer, Value x, bool keep_axes, Index axes_moved_in = 18) {
  const Index default_from = node.flag("noop_with_empty_axes") ? kMaxRank : 0;
  return make(ReduceOver{reducer, keep_axes, default_from},
              {x, node.attribute_or_input("axes", axes_moved_in, 1)});
}

Value sum_of(N node, Value terms) {
  return along_axes(node, Reducer::sum, terms, node.flag("keepdims", true));
}

template <Reducer R>
Value reduction(N node) {
  return along_axes(node, R, node.input(), node.flag("keepdims", true),
                    R == Reducer::sum ? 13 : 18);
}

Value log_sum_exp(N node) {
  const auto finite_top = [&](bool keep_axes) {
    const Value top = along_axes(node, Reducer::max, node.input(), keep_axes);
    return where(less(absolute(top), math::kInfinity), top, 0);
  };
  return logarithm(sum_of(node, exponential(node.input() - finite_top(true)))) +
         finite_top(node.flag("keepdims", true));
}

template <bool Largest>
Value arg_extreme(N node) {
  const Index axis = node.integer("axis", 0);
  const Value y = make(ArgExtreme{axis, Largest, node.flag("select_last_index")}, {node.input()});
  return node.flag("keepdims", true) ? y : make(Squeeze{}, {y, integers(y, {axis})});
}

Value swish_with_slope(N node) {
  return node.input() * sigmoid(node.input() * node.real("alpha", 1));
}

Value determinant(N node) {
  return as_type_of(node.graph.add(Invert{}, {convert(node.input(), DType::f64)})[1], node.input());
}

}  // namespace

Translations math_operators() {
  return {
      {"Abs", function<fn::Abs>},
      {"Acos", function<fn::Acos>},
      {"Acosh", function<fn::Acosh>},
      {"Add", function<fn::Add>},
      {"And", function<fn::And>},
      {"ArgMax", arg_extreme<true>},
      {"ArgMin", arg_extreme<false>},
      {"Asin", function<fn::Asin>},
      {"Asinh", function<fn::Asinh>},
      {"Atan", function<fn::Atan>},
      {"Atanh", function<fn::Atanh>},
      {"BitShift", bit_shift},
      {"BitwiseAnd", function<fn::BitwiseAnd>},
      {"BitwiseNot", function<fn::BitwiseNot>},
      {"BitwiseOr", function<fn::BitwiseOr>},
      {"BitwiseXor", function<fn::BitwiseXor>},
      {"Ceil", [](N n) { return ceiling(n.input()); }},
      {"Celu",
       [](N n) {
         return function_of<fn::Elu>(n.input() / n.real("alpha", 1), 1) * n.real("alpha", 1);
       }},
      {"Clip", clip},
      {"Cos", function<fn::Cos>},
      {"Cosh", function<fn::Cosh>},
      {"CumProd", running<Reducer::product>},
      {"CumSum", running<Reducer::sum>},
      {"Det", determinant},
      {"Div", function<fn::Divide>},
      {"Einsum", [](N n) { return make(Einsum{std::string(n.text("equation"))}, n.inputs()); }},
      {"Elu", [](N n) { return function_of<fn::Elu>(n.input(), n.real("alpha", 1)); }},
      {"Equal", function<fn::Equal>},
      {"Erf", function<fn::Erf>},
      {"Exp", function<fn::Exp>},
      {"Expm1", function<fn::Expm1>},
      {"Floor", function<fn::Floor>},
      {"GeGLU", [](N n) { return gelu_exact_or_tanh(n) * n.input(1); }},
      {"Gelu", gelu_exact_or_tanh},
      {"Greater", swapped<fn::Less>},
      {"GreaterOrEqual", swapped<fn::LessEqual>},
      {"HardSigmoid",
       [](N n) { return clamp(n.input() * n.real("alpha", 0.2F) + n.real("beta", 0.5F), 0, 1); }},
      {"HardSwish", function<fn::HardSwish>},
      {"IsInf",
       [](N n) {
         return is_infinite(n.input(), n.flag("detect_negative", true),
                            n.flag("detect_positive", true));
       }},
      {"IsNaN", function<fn::IsNaN>},
      {"LeakyRelu", [](N n) { return function_of<fn::PRelu>(n.input(), n.real("alpha", 0.01F)); }},
      {"Less", function<fn::Less>},
      {"LessOrEqual", function<fn::LessEqual>},
      {"Log", function<fn::Log>},
      {"Log1p", function<fn::Log1p>},
      {"LogCumSumExp", [](N n) { return make(RunningLogSum{n.integer("axis", 0)}, {n.input()}); }},
      {"Max", chain<fn::Maximum>},
      {"Mean", [](N n) { return chain<fn::Add>(n) / n.inputs().size(); }},
      {"Min", chain<fn::Minimum>},
      {"Mish", [](N n) { return mish(n.input()); }},
      {"Mod",
       [](N n) { return n.flag("fmod") ? function<fn::Mod>(n) : function<fn::FloorMod>(n); }},
      {"Mul", function<fn::Multiply>},
      {"Neg", function<fn::Negative>},
      {"Not", function<fn::Not>},
      {"Or", function<fn::Or>},
      {"Pow", [](N n) { return make(MixedPower{}, n.inputs()); }},
      {"PRelu", function<fn::PRelu>},
      {"Reciprocal", [](N n) { return 1 / n.input(); }},
      {"ReduceL1", [](N n) { return sum_of(n, absolute(n.input())); }},
      {"ReduceL2", [](N n) { return square_root(sum_of(n, n.input() * n.input())); }},
      {"ReduceLogSum", [](N n) { return logarithm(sum_of(n, n.input())); }},
      {"ReduceLogSumExp", log_sum_exp},
      {"ReduceMax", reduction<Reducer::max>},
      {"ReduceMean", reduction<Reducer::mean>},
      {"ReduceMin", reduction<Reducer::min>},
      {"ReduceProd", reduction<Reducer::product>},
      {"ReduceSum", reduction<Reducer::sum>},
      {"ReduceSumSquare", [](N n) { return sum_of(n, n.input() * n.input()); }},
      {"Relu", [](N n) { return relu(n.input()); }},
      {"Round", function<fn::Round>},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", function<fn::Sigmoid>},
      {"Sign", function<fn::Sign>},
      {"Sin", function<fn::Sin>},
      {"Sinh", function<fn::Sinh>},
      {"Softplus", function<fn::SoftPlus>},
      {"Softsign", [](N n) { return softsign(n.input()); }},
      {"Sqrt", function<fn::Sqrt>},
      {"Sub", function<fn::Subtract>},
      {"Sum", chain<fn::Add>},
      {"SwiGLU", [](N n) { return swish_with_slope(n) * n.input(1); }},
      {"Swish", swish_with_slope},
      {"Tan", function<fn::Tan>},
      {"Tanh", function<fn::Tanh>},
      {"ThresholdedRelu",
       [](N n) { return where(less(n.real("alpha", 1), n.input()), n.input(), 0); }},
      {"Where", [](N n) { return make(Select{}, n.inputs()); }},
      {"Xor", [](N n) { return logical_not(function<fn::Equal>(n)); }},
  };
}

}  // namespace bitmill::onnx

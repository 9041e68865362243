// Formulas over graph values, such as `x * sigmoid(x)`. The same notation writes the patterns of
// rewrite rules: it works on any term for which `make` and `literal` are defined.
#pragma once

#include <concepts>
#include <optional>
#include <vector>

#include "ops/elementwise.h"

namespace bitmill {

class Pattern;

template <class T>
inline constexpr bool kIsTerm =
    std::same_as<T, Value> || std::is_convertible_v<const T*, const Pattern*>;

/// A scalar with the element type of `like`.
Value literal(Value like, double number);

/// Applies an operator to terms. Numbers among them become literals like the last term.
template <Operator O>
struct Notation {
  O op;

  template <class... Operands>
  auto operator()(const Operands&... operands) const {
    using Term = std::conditional_t<(std::same_as<Operands, Value> || ...), Value, Pattern>;
    const Term* like = nullptr;
    const auto note = [&]<class T>(const T& operand) {
      if constexpr (kIsTerm<T>) like = &operand;
    };
    (note(operands), ...);
    const auto lift = [&]<class T>(const T& operand) -> Term {
      if constexpr (kIsTerm<T>) {
        return operand;
      } else {
        return literal(*like, static_cast<double>(operand));
      }
    };
    return make(op, {lift(operands)...});
  }
};

template <class F>
inline constexpr Notation<Elementwise> function_of{Elementwise::of<F>()};

inline constexpr auto absolute = function_of<fn::Abs>;
inline constexpr auto blend = function_of<fn::Blend>;
inline constexpr auto clamp = function_of<fn::Clamp>;
inline constexpr auto equal = function_of<fn::Equal>;
inline constexpr auto error_function = function_of<fn::Erf>;
inline constexpr auto exponential = function_of<fn::Exp>;
inline constexpr auto gelu = function_of<fn::Gelu>;
inline constexpr auto hard_swish = function_of<fn::HardSwish>;
inline constexpr auto hyperbolic_tangent = function_of<fn::Tanh>;
inline constexpr auto is_nan = function_of<fn::IsNaN>;
inline constexpr auto less = function_of<fn::Less>;
inline constexpr auto less_equal = function_of<fn::LessEqual>;
inline constexpr auto logarithm = function_of<fn::Log>;
inline constexpr auto logical_not = function_of<fn::Not>;
inline constexpr auto maximum = function_of<fn::Maximum>;
inline constexpr auto minimum = function_of<fn::Minimum>;
inline constexpr auto nan_to_zero = function_of<fn::NanToZero>;
inline constexpr auto power = function_of<fn::Power>;
inline constexpr auto to_code = function_of<fn::Quantize>;
inline constexpr auto shift_right = function_of<fn::ShiftRight>;
inline constexpr auto sigmoid = function_of<fn::Sigmoid>;
inline constexpr auto softplus = function_of<fn::SoftPlus>;
inline constexpr auto square_root = function_of<fn::Sqrt>;
inline constexpr auto swish = function_of<fn::Swish>;
inline constexpr auto tanh_gelu = function_of<fn::TanhGelu>;
inline constexpr Notation<Select> where;

template <class A, class B>
concept TermWith = kIsTerm<A> || kIsTerm<B>;

template <class A, TermWith<A> B>
auto operator+(const A& a, const B& b) {
  return function_of<fn::Add>(a, b);
}
template <class A, TermWith<A> B>
auto operator-(const A& a, const B& b) {
  return function_of<fn::Subtract>(a, b);
}
template <class A, TermWith<A> B>
auto operator*(const A& a, const B& b) {
  return function_of<fn::Multiply>(a, b);
}
template <class A, TermWith<A> B>
auto operator/(const A& a, const B& b) {
  return function_of<fn::Divide>(a, b);
}
inline Value operator-(Value x) { return function_of<fn::Negative>(x); }

/// A one-dimensional int64 constant in the graph of `beside`.
Value integers(Value beside, const std::vector<Index>& values);

// Reading constants.

std::vector<Index> to_integers(Value constant);
std::vector<double> to_reals(Value constant);
Dims to_dims(Value constant);
/// Throws unless the constant has one element.
Index to_integer(Value constant);
/// The number in a constant with one element; nothing for any other value.
std::optional<double> as_scalar(Value value);

template <class T>
T only_element(const Tensor& tensor) {
  require(tensor.size() == 1, "expected one element, found {}", tensor.type());
  return *tensor.data<T>();
}

void require_same_dtype(Value a, Value b);
void require_float32(Value x);
void require_rank(Value x, Index least);

}  // namespace bitmill

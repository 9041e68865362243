// The functions that operators apply element by element. `apply` is the whole definition: the
// plain evaluator calls it on scalars, and the kernels call it on vectors.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

#include "bitmill/error.h"
#include "core/arithmetic.h"
#include "ops/math.h"
#include "ops/series.h"

namespace bitmill::fn {

using namespace math;  // NOLINT(google-build-using-namespace): the notation of this file.

/// The element types that a function takes. All its operands have the same one. Words are
/// float32 and int32.
enum class Domain {
  float32,
  int32,
  words,
  floats,
  integers,
  numbers,
  booleans,
  bits,
  numbers_and_booleans
};

/// How the result moves as the first operand rises, and the others stay.
enum class Trend {
  none,
  rising,
  one_way,               ///< It rises if a second operand is positive, and never turns back.
  rising_with_positive,  ///< Only if the second operand is not negative.
};

template <int Arity, Domain Takes = Domain::numbers>
struct Function {
  static constexpr Trend trend = Trend::none;
  static constexpr int arity = Arity;
  static constexpr Domain domain = Takes;
  static constexpr bool commutes = false;
};

template <Domain Takes = Domain::numbers>
struct Commutative : Function<2, Takes> {
  static constexpr bool commutes = true;
};

using Activation = Function<1, Domain::floats>;

/// An integer, or a vector of them.
template <class V>
inline constexpr bool kIsWhole = requires(V x) {
  x& x;
};

/// Throws on an integer zero. True for an integer -1, by which hardware cannot always divide.
template <class T>
bool divides_by_negation(T divisor) {
  if (divisor == 0) throw Error(Error::Kind::invalid, "integer division by zero");
  return std::is_signed_v<T> && divisor == static_cast<T>(-1);
}

// Arithmetic. Integers wrap around.

struct Add : Commutative<> {
  static constexpr std::string_view name = "Add";
  static constexpr Trend trend = Trend::rising;
  template <class V>
  static V apply(V a, V b) {
    return a + b;
  }
};

struct Subtract : Function<2> {
  static constexpr std::string_view name = "Subtract";
  static constexpr Trend trend = Trend::rising;
  template <class V>
  static V apply(V a, V b) {
    return a - b;
  }
};

struct Multiply : Commutative<> {
  static constexpr std::string_view name = "Multiply";
  static constexpr Trend trend = Trend::one_way;
  template <class V>
  static V apply(V a, V b) {
    return a * b;
  }
};

/// Integers round toward zero.
struct Divide : Function<2> {
  static constexpr std::string_view name = "Divide";
  static constexpr Trend trend = Trend::one_way;
  template <class V>
  static V apply(V a, V b) {
    if constexpr (std::is_integral_v<V>) {
      if (divides_by_negation(b)) return -a;
    }
    return a / b;
  }
};

/// The remainder with the sign of `a`.
struct Mod : Function<2> {
  static constexpr std::string_view name = "Mod";
  template <class T>
  static T apply(T a, T b) {
    if constexpr (std::is_integral_v<T>) {
      return divides_by_negation(b) ? 0 : a % b;
    } else {
      return std::fmod(a, b);
    }
  }
};

/// The remainder with the sign of `b`.
struct FloorMod : Function<2> {
  static constexpr std::string_view name = "FloorMod";
  template <class T>
  static T apply(T a, T b) {
    const T rest = Mod::apply(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
};

struct Power : Function<2> {
  static constexpr std::string_view name = "Power";
  template <class T>
  static T apply(T a, T b) {
    if constexpr (std::is_integral_v<T>) {
      if (b >= 0) {
        T power = 1;
        for (; b > 0; b /= 2, a *= a) power *= b % 2 == 1 ? a : 1;
        return power;
      }
    }
    return narrow<T>(series::pow(static_cast<double>(a), static_cast<double>(b)));
  }
};

/// NaN if either is.
struct Maximum : Commutative<> {
  static constexpr std::string_view name = "Maximum";
  static constexpr Trend trend = Trend::rising;
  template <class V>
  static V apply(V a, V b) {
    if constexpr (kIsWhole<V>) {
      return larger(a, b);
    } else {
      return select(is_nan(a), a, larger(a, b));
    }
  }
};

struct Minimum : Commutative<> {
  static constexpr std::string_view name = "Minimum";
  static constexpr Trend trend = Trend::rising;
  template <class V>
  static V apply(V a, V b) {
    if constexpr (kIsWhole<V>) {
      return smaller(a, b);
    } else {
      return select(is_nan(a), a, smaller(a, b));
    }
  }
};

struct Clamp : Function<3> {
  static constexpr std::string_view name = "Clamp";
  static constexpr Trend trend = Trend::rising;
  template <class V>
  static V apply(V x, V low, V high) {
    return smaller(high, larger(low, x));
  }
};

struct Negative : Function<1> {
  static constexpr std::string_view name = "Negative";
  static constexpr Trend trend = Trend::one_way;
  template <class V>
  static V apply(V x) {
    return -x;
  }
};

struct Abs : Function<1> {
  static constexpr std::string_view name = "Abs";
  template <class V>
  static V apply(V x) {
    if constexpr (std::is_integral_v<V>) {
      return x < 0 ? -x : x;
    } else {
      return abs(x);
    }
  }
};

struct Sign : Function<1> {
  static constexpr std::string_view name = "Sign";
  static constexpr Trend trend = Trend::rising;
  template <class V>
  static V apply(V x) {
    return select(V(0) < x, V(1), select(x < V(0), V(-1), x));
  }
};

/// 1 for x >= 0, and otherwise -1.
struct Polarity : Function<1, Domain::floats> {
  static constexpr std::string_view name = "Polarity";
  static constexpr Trend trend = Trend::rising;
  template <class V>
  static V apply(V x) {
    return select(x < V(0), V(-1), select(is_nan(x), V(-1), V(1)));
  }
};

struct Floor : Function<1, Domain::floats> {
  static constexpr std::string_view name = "Floor";
  static constexpr Trend trend = Trend::rising;
  template <class V>
  static V apply(V x) {
    return floor(x);
  }
};

/// Ties go to even.
struct Round : Function<1, Domain::floats> {
  static constexpr std::string_view name = "Round";
  static constexpr Trend trend = Trend::rising;
  template <class V>
  static V apply(V x) {
    return rint(x);
  }
};

struct Sqrt : Function<1, Domain::floats> {
  static constexpr std::string_view name = "Sqrt";
  template <class V>
  static V apply(V x) {
    return sqrt(x);
  }
};

struct Sin : Function<1, Domain::floats> {
  static constexpr std::string_view name = "Sin";
  template <class V>
  static V apply(V x) {
    return math::sin(x);
  }
};

struct Cos : Function<1, Domain::floats> {
  static constexpr std::string_view name = "Cos";
  template <class V>
  static V apply(V x) {
    return math::cos(x);
  }
};

/// A function that is summed from its series.
template <double (*Series)(double)>
struct Summed : Function<1, Domain::floats> {
  template <class T>
  static T apply(T x) {
    return static_cast<T>(Series(x));
  }
};

// clang-format off
struct Tan   : Summed<series::tan>   { static constexpr std::string_view name = "Tan"; };
struct Asin  : Summed<series::asin>  { static constexpr std::string_view name = "Asin"; };
struct Acos  : Summed<series::acos>  { static constexpr std::string_view name = "Acos"; };
struct Atan  : Summed<series::atan>  { static constexpr std::string_view name = "Atan"; };
struct Sinh  : Summed<series::sinh>  { static constexpr std::string_view name = "Sinh"; };
struct Cosh  : Summed<series::cosh>  { static constexpr std::string_view name = "Cosh"; };
struct Asinh : Summed<series::asinh> { static constexpr std::string_view name = "Asinh"; };
struct Acosh : Summed<series::acosh> { static constexpr std::string_view name = "Acosh"; };
struct Atanh : Summed<series::atanh> { static constexpr std::string_view name = "Atanh"; };
struct Expm1 : Summed<series::expm1> { static constexpr std::string_view name = "Expm1"; };
// clang-format on

// Activations.

struct Exp : Activation {
  static constexpr std::string_view name = "Exp";
  template <class V>
  static V apply(V x) {
    return math::exp(x);
  }
};

struct Log : Activation {
  static constexpr std::string_view name = "Log";
  template <class V>
  static V apply(V x) {
    return math::log(x);
  }
};

struct Erf : Activation {
  static constexpr std::string_view name = "Erf";
  template <class V>
  static V apply(V x) {
    return math::erf(x);
  }
};

struct Tanh : Activation {
  static constexpr std::string_view name = "Tanh";
  template <class V>
  static V apply(V x) {
    return math::tanh(x);
  }
};

struct Gelu : Activation {
  static constexpr std::string_view name = "Gelu";
  template <class V>
  static V apply(V x) {
    return math::gelu(x);
  }
};

/// GELU's approximation by tanh, using (1 + tanh u) / 2 = sigmoid(2u).
struct TanhGelu : Activation {
  static constexpr std::string_view name = "TanhGelu";
  template <class V>
  static V apply(V x) {
    return x / (V(1.F) +
                math::exp(x * mul_add(x * x, V(-0.07135481627260025), V(-1.5957691216057308))));
  }
};

struct Sigmoid : Activation {
  static constexpr std::string_view name = "Sigmoid";
  template <class V>
  static V apply(V x) {
    return V(1.F) / (V(1.F) + math::exp(-x));
  }
};

/// x sigmoid(x), also called SiLU.
struct Swish : Activation {
  static constexpr std::string_view name = "Swish";
  template <class V>
  static V apply(V x) {
    return x / (V(1.F) + math::exp(-x));
  }
};

struct HardSwish : Activation {
  static constexpr std::string_view name = "HardSwish";
  template <class V>
  static V apply(V x) {
    return x * Clamp::apply(mul_add(x, V(1) / V(6), V(0.5F)), V(0.F), V(1.F));
  }
};

/// ln(1 + x). The last term puts back what rounding took from the sum.
struct Log1p : Activation {
  static constexpr std::string_view name = "Log1p";
  template <class V>
  static V apply(V x) {
    const V sum = V(1.F) + x;
    const V lost = (x - (sum - V(1.F))) / sum;
    return math::log(sum) + select(is_nan(lost), V(0.F), lost);
  }
};

/// ln(1 + e^x), in a form that cannot overflow.
struct SoftPlus : Activation {
  static constexpr std::string_view name = "SoftPlus";
  template <class V>
  static V apply(V x) {
    return larger(V(0.F), x) + Log1p::apply(math::exp(-abs(x)));
  }
};

struct Elu : Function<2, Domain::floats> {
  static constexpr std::string_view name = "Elu";
  template <class V>
  static V apply(V x, V alpha) {
    return select(x < V(0.F), alpha * (math::exp(x) - V(1.F)), x);
  }
};

struct PRelu : Function<2> {
  static constexpr std::string_view name = "PRelu";
  static constexpr Trend trend = Trend::rising_with_positive;
  template <class V>
  static V apply(V x, V slope) {
    return select(x < V(0), V(x * slope), x);
  }
};

struct NanToZero : Function<1, Domain::floats> {
  static constexpr std::string_view name = "NanToZero";
  static constexpr Trend trend = Trend::rising;
  template <class V>
  static V apply(V x) {
    return select(is_nan(x), V(0), x);
  }
};

// Conditions as the floats 0 and 1.

struct LessMask : Function<2, Domain::float32> {
  static constexpr std::string_view name = "LessMask";
  template <class V>
  static V apply(V a, V b) {
    return select(a < b, V(1.F), V(0.F));
  }
};

struct EqualMask : Commutative<Domain::float32> {
  static constexpr std::string_view name = "EqualMask";
  template <class V>
  static V apply(V a, V b) {
    return select(a == b, V(1.F), V(0.F));
  }
};

struct Blend : Function<3, Domain::float32> {
  static constexpr std::string_view name = "Blend";
  template <class V>
  static V apply(V mask, V yes, V no) {
    return select(mask == V(0.F), no, yes);
  }
};

// Comparisons and logic.

struct Equal : Commutative<Domain::numbers_and_booleans> {
  static constexpr std::string_view name = "Equal";
  template <class T>
  static auto apply(T a, T b) {
    return a == b;
  }
};

struct Less : Function<2> {
  static constexpr std::string_view name = "Less";
  template <class T>
  static auto apply(T a, T b) {
    return a < b;
  }
};

struct LessEqual : Function<2> {
  static constexpr std::string_view name = "LessEqual";
  template <class T>
  static auto apply(T a, T b) {
    return a <= b;
  }
};

struct IsNaN : Function<1, Domain::floats> {
  static constexpr std::string_view name = "IsNaN";
  template <class T>
  static auto apply(T x) {
    return is_nan(x);
  }
};

struct And : Commutative<Domain::booleans> {
  static constexpr std::string_view name = "And";
  static auto apply(auto a, auto b) { return a && b; }
};

struct Or : Commutative<Domain::booleans> {
  static constexpr std::string_view name = "Or";
  static auto apply(auto a, auto b) { return a || b; }
};

struct Not : Function<1, Domain::booleans> {
  static constexpr std::string_view name = "Not";
  static auto apply(auto x) { return !x; }
};

// Bits.

struct BitwiseAnd : Commutative<Domain::bits> {
  static constexpr std::string_view name = "BitwiseAnd";
  template <class T>
  static T apply(T a, T b) {
    return a & b;
  }
};

struct BitwiseOr : Commutative<Domain::bits> {
  static constexpr std::string_view name = "BitwiseOr";
  template <class T>
  static T apply(T a, T b) {
    return a | b;
  }
};

struct BitwiseXor : Commutative<Domain::bits> {
  static constexpr std::string_view name = "BitwiseXor";
  template <class T>
  static T apply(T a, T b) {
    return a ^ b;
  }
};

struct BitwiseNot : Function<1, Domain::bits> {
  static constexpr std::string_view name = "BitwiseNot";
  template <class T>
  static T apply(T x) {
    return x ^ static_cast<T>(-1);
  }
};

/// In both shifts, a count that is negative or as large as the type shifts every bit out.
struct ShiftLeft : Function<2, Domain::integers> {
  static constexpr std::string_view name = "ShiftLeft";
  template <class T>
  static T apply(T x, T count) {
    return static_cast<std::uint64_t>(count) < 8 * sizeof x ? x << count : 0;
  }
};

struct ShiftRight : Function<2, Domain::integers> {
  static constexpr std::string_view name = "ShiftRight";
  template <class T>
  static T apply(T x, T count) {
    if constexpr (std::is_integral_v<T>) {
      if (static_cast<std::uint64_t>(count) >= 8 * sizeof x) return x < 0 ? -1 : 0;
    }
    return x >> count;
  }
};

/// The square root, rounded down; 0 for a negative number.
struct WholeRoot : Function<1, Domain::integers> {
  static constexpr std::string_view name = "WholeRoot";
  template <class T>
  static T apply(T x) {
    std::uint64_t root = 0;
    for (std::uint64_t bit = std::uint64_t{1} << 31; x > 0 && bit > 0; bit /= 2) {
      if ((root + bit) * (root + bit) <= static_cast<std::uint64_t>(x)) root += bit;
    }
    return static_cast<T>(root);
  }
};

// Quantization.

/// round(x) + zero as a uint8, which saturates. Ties go to even, and NaN to 0. `zero` is a uint8 in
/// the type of x.
struct Quantize : Function<2, Domain::words> {
  static constexpr std::string_view name = "Quantize";
  static constexpr Trend trend = Trend::rising;
  template <class V>
  static auto apply(V x, V zero) {
    return as_byte(to_whole(smaller(larger(x, -zero), V(255) - zero)) + to_whole(zero));
  }
};

/// x * m / 2^31, with ties up.
struct MultiplyHigh : Function<2, Domain::int32> {
  static constexpr std::string_view name = "MultiplyHigh";
  template <class V>
  static V apply(V x, V m) {
    return multiply_high(x, m);
  }
};

/// x / 2^count, with ties away from zero. The count is taken modulo 32.
struct RoundingShift : Function<2, Domain::int32> {
  static constexpr std::string_view name = "RoundingShift";
  template <class V>
  static V apply(V x, V count) {
    const V bits = count & 31;
    const V mask = (V(1) << bits) - 1;
    return (x >> bits) - (((mask >> 1) - (x >> 31) - (x & mask)) >> 31);
  }
};

/// x times the float64 with these two halves, with ties away from zero. It saturates.
struct MultiplyByFloat64 : Function<3, Domain::int32> {
  static constexpr std::string_view name = "MultiplyByFloat64";
  template <class V>
  static V apply(V x, V low, V high) {
    return multiply_by_float64(x, low, high);
  }
};

template <class... F>
struct List {
  static constexpr int size = sizeof...(F);

  template <class... G>
  using With = List<F..., G...>;

  /// -1 if it is not in the list.
  template <class Wanted>
  static constexpr int find() {
    int index = 0;
    return ((std::is_same_v<F, Wanted> || (++index, false)) || ...) ? index : -1;
  }

  template <class Wanted>
  static constexpr int index_of() {
    static_assert(find<Wanted>() >= 0, "not in the list");
    return find<Wanted>();
  }
};

/// These take less time than it does to store their result and load it again.
using Linkable = List<Add, Subtract, Multiply, Divide, Maximum, Minimum, Clamp, Negative, Abs,
                      Polarity, NanToZero>;

/// These have float32 vector forms, so they fuse into kernels. From Sqrt on, they are costly.
using Vectorised =
    Linkable::With<Sign, Floor, Round, PRelu, LessMask, EqualMask, Blend, Sqrt, Sin, Cos, Exp, Log,
                   Log1p, Erf, Tanh, Gelu, TanhGelu, Sigmoid, Swish, HardSwish, SoftPlus, Elu>;

/// These have int32 vector forms. Quantize has one for float32 too.
using VectorisedOnIntegers =
    List<Add, Subtract, Multiply, Maximum, Minimum, Clamp, BitwiseAnd, ShiftRight, Quantize,
         MultiplyHigh, RoundingShift, MultiplyByFloat64>;

using All = Vectorised::With<Mod, FloorMod, Power, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh,
                             Atanh, Expm1, BitwiseAnd, BitwiseOr, BitwiseXor, BitwiseNot, ShiftLeft,
                             ShiftRight, WholeRoot, Equal, Less, LessEqual, IsNaN, And, Or, Not,
                             Quantize, MultiplyHigh, RoundingShift, MultiplyByFloat64>;

}  // namespace bitmill::fn

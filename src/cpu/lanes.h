// The elementwise functions that kernels have. Each maps lanes of 32 bits, which hold a float32, an
// int32, or the bits of a code or an int16 with zeros above them.
#pragma once

#include "graph/graph.h"
#include "ops/functions.h"

namespace bitmill::cpu::lanes {

/// A function of ops/functions.h on int32.
template <class F>
struct OnIntegers : F {
  static constexpr bool takes_integers = true;
};

struct Conversion : OnIntegers<fn::Function<1>> {};

/// Kernels have their own form of this one.
struct Lookup : Conversion {};

struct Keep : Conversion {
  static auto apply(auto x) { return x; }
};
struct LowByte : Conversion {
  static auto apply(auto x) { return x & 255; }
};
struct FlipSign : Conversion {
  static auto apply(auto x) { return x ^ 128; }
};
struct ExtendSign : Conversion {
  static auto apply(auto x) { return (x ^ 128) - 128; }
};
struct ExtendHalf : Conversion {
  static auto apply(auto x) { return x << 16 >> 16; }
};
struct ToFloat : Conversion {
  static auto apply(auto x) {
    using math::to_real;
    return to_real(x);
  }
};
struct SignedToFloat : Conversion {
  static auto apply(auto x) { return ToFloat::apply(ExtendSign::apply(x)); }
};
struct Truncate : fn::Function<1> {
  static auto apply(auto x) {
    using math::truncated;
    return truncated(x);
  }
};

/// These run in a series, in registers. Only a series reads and writes narrow elements.
using Linked =
    fn::Linkable::With<fn::Quantize, Truncate, OnIntegers<fn::Add>, OnIntegers<fn::Subtract>,
                       OnIntegers<fn::Multiply>, OnIntegers<fn::Clamp>, OnIntegers<fn::Quantize>,
                       OnIntegers<fn::Maximum>, OnIntegers<fn::Minimum>, OnIntegers<fn::BitwiseAnd>,
                       OnIntegers<fn::ShiftRight>, OnIntegers<fn::MultiplyHigh>,
                       OnIntegers<fn::RoundingShift>, Lookup, Keep, LowByte, FlipSign, ExtendSign,
                       ExtendHalf, ToFloat, SignedToFloat>;

/// The value so far may be the second operand of these. The others commute, or take it first.
template <class F>
inline constexpr bool kEntersEitherWay =
    std::is_base_of_v<fn::Subtract, F> || std::is_same_v<F, fn::Divide> ||
    std::is_same_v<F, fn::Maximum> || std::is_same_v<F, fn::Minimum>;

/// These have a kernel each.
using Mapped = fn::Vectorised::With<OnIntegers<fn::MultiplyByFloat64>>;

/// A function's places in the two lists; -1 where it has none.
struct Function {
  int link = -1;
  int map = -1;
  bool enters_either_way = false;
  bool operator==(const Function&) const = default;
};

template <class F>
inline constexpr Function kFunction{Linked::find<F>(), Mapped::find<F>(), kEntersEitherWay<F>};

/// What computes a simple operator.
Function function_of(const Node& node);

}  // namespace bitmill::cpu::lanes

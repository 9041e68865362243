// The ways to combine many elements into one, for the plain evaluator and the kernels alike.
#pragma once

#include <limits>

#include "ops/functions.h"

namespace bitmill {

/// `mean` is a sum that its caller divides.
enum class Reducer { sum, mean, product, max, min };

/// Calls `function(F{}, start)`: F is the function of two elements, and `start` changes nothing.
template <class T>
void dispatch_reducer(Reducer reducer, auto&& function) {
  using Limits = std::numeric_limits<T>;
  constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  switch (reducer) {
    case Reducer::sum:
    case Reducer::mean:
      return function(fn::Add{}, T(0));
    case Reducer::product:
      return function(fn::Multiply{}, T(1));
    case Reducer::max:
      return function(fn::Maximum{}, kLowest);
    case Reducer::min:
      return function(fn::Minimum{}, kHighest);
  }
}

/// What the plain evaluator adds up in: floats get spare precision, and integers spare range.
template <class T>
using Accumulator =
    std::conditional_t<std::is_floating_point_v<T>, double,
                       std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>>;

}  // namespace bitmill

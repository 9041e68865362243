// Operators that treat each element on its own. Operands broadcast by NumPy's rule.
#pragma once

#include "graph/convert.h"
#include "ops/functions.h"

namespace bitmill {

/// Applies one of the functions of functions.h.
struct Elementwise {
  static constexpr std::string_view name = "Elementwise";
  static constexpr bool computes = true;
  int function = 0;  ///< Its place in fn::All.
  BITMILL_ATTRIBUTES(function);

  template <class F>
  static constexpr Elementwise of() {
    return {fn::All::index_of<F>()};
  }
  static Elementwise named(std::string_view name);
  bool operator==(const Elementwise&) const = default;

  bool is_vectorised(DType dtype) const;
  std::string_view label() const;
  bool commutes() const;
  fn::Trend trend() const;

  TensorType infer(std::span<const Value> operands) const;
  void evaluate(std::span<const Tensor> tensors) const;
};

/// condition ? yes : no.
struct Select {
  static constexpr std::string_view name = "Select";

  TensorType infer(Value condition, Value yes, Value no) const;
  void evaluate(const Tensor& condition, const Tensor& yes, const Tensor& no,
                const Tensor& y) const;
};

/// Converts `x` to the element type of `model`.
struct ConvertLike {
  static constexpr std::string_view name = "ConvertLike";
  bool is_implied = false;  ///< See Convert.
  BITMILL_ATTRIBUTES(is_implied);

  Value expand(Value x, Value model) const;
};

/// Converts two operands to one type, as PyTorch or TensorFlow would.
struct Promote {
  static constexpr std::string_view name = "Promote";
  bool scalars_yield = false;            ///< A scalar takes the type of a tensor of its own kind.
  DType for_mixed_64_bits = DType::f32;  ///< For uint64 with a signed integer.
  BITMILL_ATTRIBUTES(scalars_yield, for_mixed_64_bits);

  int result_count() const { return 2; }
  Values expand(Value a, Value b) const;
};

/// A power whose exponent may have another element type. The result has the base's.
struct MixedPower {
  static constexpr std::string_view name = "MixedPower";

  Value expand(Value base, Value exponent) const;
};

/// For integers, the bounds round inward.
struct ClampBetween {
  static constexpr std::string_view name = "ClampBetween";
  double low = 0;
  double high = 0;
  BITMILL_ATTRIBUTES(low, high);

  Value expand(Value x) const;
};

/// A function of real numbers that takes integers too, and then gives the nearest one.
struct OnAnyNumber {
  static constexpr std::string_view name = "OnAnyNumber";
  Elementwise function;
  BITMILL_ATTRIBUTES(function);

  Value expand(Value x) const;
};

/// A division in which integers round down.
struct FloorDivide {
  static constexpr std::string_view name = "FloorDivide";
  bool floats_too = false;
  BITMILL_ATTRIBUTES(floats_too);

  Value expand(Value a, Value b) const;
};

/// Whether each element of the result depends on the matching element of each input alone.
bool is_pointwise(const Op& op);

}  // namespace bitmill

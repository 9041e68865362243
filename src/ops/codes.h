// What is done to codes: the 8-bit integers of a quantized tensor.
#pragma once

#include <array>
#include <cstdint>
#include "ops/convolution.h"
#include "ops/product.h"

namespace bitmill {

constexpr bool is_code(DType dtype) { return dtype == DType::u8 || dtype == DType::i8; }

/// int8 x to uint8 x + 128, or back. Inside a model, all activations are unsigned.
struct FlipSign {
  static constexpr std::string_view name = "FlipSign";
  static constexpr bool relabels = true;

  TensorType infer(Value x) const;
  void evaluate(const Tensor& x, const Tensor& y) const;
};

/// Any function from uint8 to uint8.
struct Lookup {
  static constexpr std::string_view name = "Lookup";
  std::array<std::uint8_t, 256> table{};
  BITMILL_ATTRIBUTES(table);

  /// From a constant with 256 elements.
  static Lookup of(Value table);

  TensorType infer(Value x) const;
  void evaluate(const Tensor& x, const Tensor& y) const;
};

// The two integer layers give the exact int32 sums of (x - x_zero) * (weights - weights_zero).
// `x` is uint8, and the weights are of either sign. The zero points are int32: one number for `x`,
// and one for each filter or column of the weights. Padding holds x_zero.

struct IntegerConvolution {
  static constexpr std::string_view name = "IntegerConvolution";
  Convolution plain;
  BITMILL_ATTRIBUTES(plain);

  TensorType infer(Value x, Value weights, Value x_zero, Value weights_zero) const;
  Value expand(Value x, Value weights, Value x_zero, Value weights_zero) const;
  Index macs(std::span<const Value> inputs, const Shape& y) const {
    return plain.macs(inputs[0], inputs[1], y);
  }
};

struct IntegerMatMul {
  static constexpr std::string_view name = "IntegerMatMul";

  TensorType infer(Value x, Value weights, Value x_zero, Value weights_zero) const;
  Value expand(Value x, Value weights, Value x_zero, Value weights_zero) const;
  Index macs(std::span<const Value> inputs, const Shape& y) const {
    return MatMul().macs(inputs[0], inputs[1], y);
  }
};

/// The int32 sums of uint8 [outer, extent, inner] along its middle axis.
struct IntegerSum {
  static constexpr std::string_view name = "IntegerSum";

  TensorType infer(Value x) const;
  Value expand(Value x) const;
};

/// Float32 `x` times the matrix (codes - zero) * scale, which is never stored. Each row of `zero`
/// and of `scale` serves `block` rows of the codes, unless it is the only one.
struct CompressedMatMul {
  static constexpr std::string_view name = "CompressedMatMul";
  Index bits = 8;
  Index block = 1;
  BITMILL_ATTRIBUTES(bits, block);

  TensorType infer(Value x, Value codes, Value zero, Value scale) const;
  Value expand(Value x, Value codes, Value zero, Value scale) const;
  Index macs(std::span<const Value> inputs, const Shape& y) const {
    return MatMul().macs(inputs[0], inputs[1], y);
  }
};

/// A typed code, as uint8.
inline Value unsigned_code(Value x) { return x.dtype() == DType::i8 ? make(FlipSign{}, {x}) : x; }

}  // namespace bitmill

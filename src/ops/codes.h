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

/// The codes low, low + step, ...: `count` of them, or any code if that is 0.
struct Levels {
  Index low = 0;
  Index step = 1;
  Index count = 0;
  BITMILL_ATTRIBUTES(low, step, count);

  Index high() const { return low + step * (count - 1); }
};

/// What is known of a layer's operands. It decides the kernel, and never the result.
struct LayerLevels {
  Levels x;
  Levels weights;
  BITMILL_ATTRIBUTES(x, weights);
};

// The two integer layers give the exact int32 sums of (x - x_zero) * (weights - weights_zero).
// `x` is uint8, and the weights are of either sign. The zero points are int32: one number for `x`,
// and one for each filter or column of the weights. Padding holds x_zero.
//
// With `thresholds`, an int32 [2 + count, filters], they give codes: row 0, plus row 1 for each
// further row that the sum reaches.

struct IntegerConvolution {
  static constexpr std::string_view name = "IntegerConvolution";
  Convolution plain;
  LayerLevels levels;
  BITMILL_ATTRIBUTES(plain, levels);

  TensorType infer(Value x, Value weights, Value x_zero, Value weights_zero,
                   Value thresholds) const;
  Value expand(Value x, Value weights, Value x_zero, Value weights_zero, Value thresholds) const;
  Index macs(std::span<const Value> inputs, const Shape& y) const {
    return plain.macs(inputs[0], inputs[1], y);
  }
};

struct IntegerMatMul {
  static constexpr std::string_view name = "IntegerMatMul";
  LayerLevels levels;
  BITMILL_ATTRIBUTES(levels);

  TensorType infer(Value x, Value weights, Value x_zero, Value weights_zero,
                   Value thresholds) const;
  Value expand(Value x, Value weights, Value x_zero, Value weights_zero, Value thresholds) const;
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

inline bool is_integer_layer(const Op& op) {
  return op.as<IntegerConvolution>() != nullptr || op.as<IntegerMatMul>() != nullptr;
}

/// The zero point of constant uint8 weights that are binary or ternary; or else nothing.
std::optional<Index> zero_of_signs(const Levels& levels, Value weights, Value zeros);

/// A typed code, as uint8.
inline Value unsigned_code(Value x) { return x.dtype() == DType::i8 ? make(FlipSign{}, {x}) : x; }

}  // namespace bitmill

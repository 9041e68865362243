// Operators that reinterpret bits.
#pragma once

#include "core/arithmetic.h"
#include "graph/graph.h"

namespace bitmill {

/// How integers of 1, 2 or 4 bits lie in bytes. They run on over the whole tensor, without padding.
struct Packing {
  Index bits = 4;
  bool is_signed = false;
  bool high_first = false;  ///< The first element of a byte is in its high bits.
  BITMILL_ATTRIBUTES(bits, is_signed, high_first);

  Index bytes_for(Index count) const { return ceil_div(count * bits, 8); }
  /// Of the lowest bit of element `position`, within its byte.
  Index shift_of(Index position) const {
    const Index shift = position * bits % 8;
    return high_first ? 8 - bits - shift : shift;
  }
};

/// From uint8 bytes to an int8 or a uint8 for each element.
struct UnpackBits {
  static constexpr std::string_view name = "UnpackBits";
  Packing packing;
  Shape shape;
  BITMILL_ATTRIBUTES(packing, shape);

  TensorType infer(Value bytes) const;
  void evaluate(const Tensor& bytes, const Tensor& y) const;
};

/// The reverse. It keeps the low bits of each element.
struct PackBits {
  static constexpr std::string_view name = "PackBits";
  Packing packing;
  BITMILL_ATTRIBUTES(packing);

  TensorType infer(Value x) const;
  void evaluate(const Tensor& x, const Tensor& bytes) const;
};

/// The same bits as another type. Between widths, the narrower has a last axis for its parts.
struct BitCast {
  static constexpr std::string_view name = "BitCast";
  DType to = DType::f32;
  BITMILL_ATTRIBUTES(to);

  TensorType infer(Value x) const;
  void evaluate(const Tensor& x, const Tensor& y) const;
};

}  // namespace bitmill

// Affine quantization: a real number is (integer - zero point) * scale.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Shapes a scale or a zero point to broadcast over `x`. It is one number, or one for each index
/// along `axis`, or (with `block`) one for each run of that many indices.
struct SpreadOver {
  static constexpr std::string_view name = "SpreadOver";
  Index axis = 0;
  Index block = 0;
  BITMILL_ATTRIBUTES(axis, block);

  Value expand(Value parameter, Value x) const;
};

/// Index i along `axis` of the result is index i / block of the input.
struct Repeat {
  static constexpr std::string_view name = "Repeat";
  Index axis = 0;
  Index block = 1;
  Index extent = 0;
  BITMILL_ATTRIBUTES(axis, block, extent);

  TensorType infer(Value x) const;
  Value expand(Value x) const;
};

/// x - zero_point as int32, which is exact. The zero point may be null.
struct Centre {
  static constexpr std::string_view name = "Centre";

  Value expand(Value x, Value zero_point) const;
};

/// round(x) + zero_point, saturated to the zero point's type. Ties go to even.
struct RoundToGrid {
  static constexpr std::string_view name = "RoundToGrid";

  Value expand(Value x, Value zero_point) const;
};

/// Snaps x to the nearest of `levels` even steps from `low` to `high`, and maps those onto the
/// range from `new_low` to `new_high`.
struct FakeQuantize {
  static constexpr std::string_view name = "FakeQuantize";
  static constexpr bool computes = true;
  Index levels = 256;
  BITMILL_ATTRIBUTES(levels);

  Value expand(Value x, Value low, Value high, Value new_low, Value new_high) const;
};

/// The nearest float16, as a float32. A finite number that has none is an error.
struct RoundToHalf {
  static constexpr std::string_view name = "RoundToHalf";

  TensorType infer(Value x) const { return x.type(); }
  void evaluate(const Tensor& x, const Tensor& y) const;
};

inline Value centred(Value x, Value zero_point) { return make(Centre{}, {x, zero_point}); }

/// How many bits the elements of an 8-bit tensor had in their file.
Index stored_bits(Value codes);

}  // namespace bitmill

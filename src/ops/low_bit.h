// Quantizers to a few bits. They take and give float32, and pass through codes, which rules then
// see.
#pragma once

#include "ops/notation.h"

namespace bitmill {

/// The whole number nearest to `x` from `low` to `high`. Ties go to even, and NaN to 0.
Value on_levels(Value x, double low, double high);

/// 1 for x >= 0, and otherwise -1.
Value bipolar(Value x);

/// From signs to int32 words along the last axis, low bit first. A bit is 1 for a negative number.
struct PackSigns {
  static constexpr std::string_view name = "PackSigns";

  Value expand(Value x) const;
};

/// The reverse, to 1 and -1.
struct UnpackSigns {
  static constexpr std::string_view name = "UnpackSigns";
  Index channels = 0;
  BITMILL_ATTRIBUTES(channels);

  Value expand(Value words) const;
};

}  // namespace bitmill

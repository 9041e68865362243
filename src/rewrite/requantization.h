#pragma once

#include "rewrite/pattern.h"

namespace bitmill {

/// For a match of a quantization whose input is computed from integers: the same with its constant
/// factors and offsets gathered into those that are there anyway. Null if that saves nothing.
Value fold_requantization(const Match& match);

}  // namespace bitmill

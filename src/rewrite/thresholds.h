#pragma once

#include "rewrite/pattern.h"

namespace bitmill {

/// For a match of a few levels of codes that follow from a layer's sums by monotonic steps: the
/// layer with thresholds. They are found by bisection through those very steps, so no code changes.
Value skip_to_thresholds(const Match& match);

}  // namespace bitmill

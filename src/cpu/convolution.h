// The three ways to compute a convolution.
#pragma once

#include "cpu/layer.h"
#include "cpu/lowering.h"
#include "ops/convolution.h"

namespace bitmill::cpu {

/// One filter for each channel.
void lower_depthwise(const Lowering& lowering, const Geometry& geometry);

/// The side of the Winograd tile that is cheapest, or 0 for none. It changes the rounding, so it
/// depends on one sample's shapes alone: never on the batch, the threads or the CPU.
Index choose_winograd_tile(const Geometry& geometry, Index channels, Index filters);
void lower_winograd(const Lowering& lowering, const Geometry& geometry, Index tile);

}  // namespace bitmill::cpu

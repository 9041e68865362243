// Compiled once for each instruction set; see simd.h.
#include "cpu/kernels/copy.h"
#include "cpu/kernels/map.h"
#include "cpu/kernels/product.h"
#include "cpu/kernels/rows.h"
#include "cpu/kernels/series.h"
#include "cpu/kernels/window.h"
#include "cpu/kernels/winograd.h"

namespace bitmill::cpu::BITMILL_TARGET {

extern constinit const Kernels kKernels{
    .isa = BITMILL_TARGET_NAME,
    .lanes = kLanes,
    .panel_width = Index{kPanelVectors} * kLanes,
    .multiply = multiply,
    .depthwise = depthwise,
    .pool = pool,
    .winograd_2 = WinogradKernels<TwoOutputs>::kTable,
    .winograd_4 = WinogradKernels<FourOutputs>::kTable,
    .map = map_kernels(fn::Vectorised{}),
    .run_series = run_series,
    .softmax = softmax,
    .normalize = normalize,
    .reduce_rows = reduce_rows,
    .blend_rows = blend_rows,
    .copy = copy,
    .exercise = exercise,
};

}  // namespace bitmill::cpu::BITMILL_TARGET

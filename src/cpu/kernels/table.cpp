// Compiled once for each instruction set; see simd.h.
#include "cpu/kernels/copy.h"
#include "cpu/kernels/integer_window.h"
#include "cpu/kernels/map.h"
#include "cpu/kernels/product.h"
#include "cpu/kernels/requantize.h"
#include "cpu/kernels/rows.h"
#include "cpu/kernels/series.h"
#include "cpu/kernels/winograd.h"
#include "cpu/kernels/words.h"

namespace bitmill::cpu::BITMILL_TARGET {

extern constinit const Kernels kKernels{
    .isa = BITMILL_TARGET_NAME,
    .lanes = kLanes,
    .panel_width = Index{kPanelVectors} * kLanes,
    .floats = {1, 1, multiply<FloatDot>, depthwise},
    .pairs = {PairDot::kPerWord, PairDot::kLines, multiply<PairDot>, depthwise_codes<PairDot>},
    .requantize = requantize,
    .pack_words = pack_words,
    .expand_words = expand_words,
    .pool = pool,
    .max_pool_codes = max_pool_codes,
    .winograd_2 = WinogradKernels<TwoOutputs>::kTable,
    .winograd_4 = WinogradKernels<FourOutputs>::kTable,
    .winograd_codes = IntegerWinogradKernels::kTable,
    .map = map_kernels(lanes::Mapped{}),
    .run_series = run_series,
    .softmax = softmax,
    .normalize = normalize,
    .reduce_rows = reduce_rows<float>,
    .reduce_integer_rows = reduce_rows<std::int32_t>,
    .sum_codes = sum_codes,
    .blend_rows = blend_rows,
    .copy = copy<float, float>,
    .copy_codes = copy<std::uint8_t, std::uint8_t>,
    .widen_codes = copy<std::uint8_t, std::uint16_t>,
    .exercise = exercise,
};

}  // namespace bitmill::cpu::BITMILL_TARGET

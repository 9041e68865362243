// Compiled once for each instruction set that multiplies four bytes at once; see simd.h.
#include "cpu/kernels/integer_window.h"
#include "cpu/kernels/product.h"

namespace bitmill::cpu::BITMILL_TARGET {

extern constinit const Dots kQuads{QuadDot::kPerWord, QuadDot::kLines, multiply<QuadDot>,
                                   depthwise_codes<QuadDot>};

}  // namespace bitmill::cpu::BITMILL_TARGET

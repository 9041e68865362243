#pragma once

#include "cpu/lowering.h"

namespace bitmill::cpu {

/// Lowers an integer layer onto the bit kernels, if they can take it and are the fastest. If not,
/// and its operands have few levels, it notes why. Returns whether it has.
bool lower_to_bits(const Lowering& lowering);

}  // namespace bitmill::cpu

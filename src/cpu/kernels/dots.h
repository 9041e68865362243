// The inner products that the loop nest of product.h is written over. A lane of
// either side is a word: one float32, two int16, or four bytes. Integer sums never saturate.
#pragma once

#include "cpu/kernels/integers.h"

namespace bitmill::cpu::BITMILL_TARGET {

struct FloatDot {
  static constexpr int kSpareRegisters = 0;
  /// Whether its results go to a tile of whole vectors and nothing else, with no finish.
  static constexpr bool kFillsTile = false;

  static Vec start(const Finish& /*finish*/, Index /*column*/, auto /*lanes*/) { return 0.F; }
  static Vec add_product(Vec sum, Vec x, Vec weights) { return mul_add(x, weights, sum); }
};

template <int PerWord, int Lines>
struct IntegerDot {
  static constexpr int kPerWord = PerWord;
  /// The lines of a depthwise window that share a word.
  static constexpr int kLines = Lines;
  static constexpr bool kFillsTile = true;

  /// Integers can be added in any order, so their finish comes first.
  static Vec start(const Finish& finish, Index column, auto lanes) {
    const Ints bias = finish.bias == nullptr ? 0 : as_ints(lanes.load(finish.bias + column));
    return as_lanes(finish.weight_sums == nullptr
                        ? bias
                        : bias - finish.zero * as_ints(load(finish.weight_sums + column)));
  }
};

struct PairDot : IntegerDot<2, 2> {
  static constexpr int kSpareRegisters = 1;
  static Vec add_product(Vec sum, Vec x, Vec weights) {
    return as_lanes(add_pair_products(as_ints(sum), as_ints(x), as_ints(weights)));
  }
};

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
/// Windows have three lines more often than four.
struct QuadDot : IntegerDot<4, 3> {
  static constexpr int kSpareRegisters = 0;
  static Vec add_product(Vec sum, Vec x, Vec weights) {
    return as_lanes(add_quad_products(as_ints(sum), as_ints(x), as_ints(weights)));
  }
};
#endif

}  // namespace bitmill::cpu::BITMILL_TARGET

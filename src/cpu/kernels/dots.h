// The inner products that the loop nests of product.h and window.h are written over. A lane of
// either side is a word: one float32, two int16, or four bytes. Integer sums never saturate.
#pragma once

#include "cpu/kernels/integers.h"

namespace bitmill::cpu::BITMILL_TARGET {

struct FloatDot {
  using Element = float;
  static constexpr int kSpareRegisters = 0;
  /// The lines of a depthwise window that share a word.
  static constexpr int kLines = 1;

  static Vec add_product(Vec sum, Vec x, Vec weights) { return mul_add(x, weights, sum); }
  static Vec load_lines(const Element* const* lines, Index at, auto lanes) {
    return lanes.load(lines[0] + at);
  }

  static void store(const Finish& finish, float* out, auto&& for_each_sum) {
    finish_and_store(finish, out, for_each_sum);
  }
};

template <int PerWord, int Lines>
struct IntegerDot {
  using Element = std::uint8_t;
  static constexpr int kPerWord = PerWord;
  static constexpr int kLines = Lines;

  /// It reads whole vectors.
  static Vec load_lines(const Element* const* lines, Index at, auto /*lanes*/) {
    Ints word = 0;
    unroll<Lines>([&](auto l) { word = with_codes<l * 4 / PerWord>(word, lines[l] + at); });
    return as_lanes(word);
  }

  static void store(const Finish& finish, float* out, auto&& for_each_sum) {
    const auto add = [&](auto&& term) {
      for_each_sum([&](Vec& sum, auto lanes, Index column, Index) {
        sum = as_lanes(as_ints(sum) + term(lanes, column));
      });
    };
    if (const float* sums = finish.weight_sums) {
      add([sums, zero = Ints(-finish.zero)](auto, Index column) {
        return zero * as_ints(load(sums + column));
      });
    }
    if (const float* bias = finish.bias)
      add([&](auto lanes, Index column) { return as_ints(lanes.load(bias + column)); });
    for_each_sum([&](Vec& sum, auto lanes, Index, Index at) { lanes.store(sum, out + at); });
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

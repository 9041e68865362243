// Kernels in which each output element needs only a few inputs: elementwise functions and blends.
#pragma once

#include "cpu/kernels/integers.h"

namespace bitmill::cpu::BITMILL_TARGET {

/// Bit i of `Repeats` says that operand i has one number for each row.
template <class F, int Repeats, int... I>
void map_rows(const Operand* shared, const Tile& shared_out, const Streams& ahead,
              std::integer_sequence<int, I...> /*each*/) {
  const Operand operands[] = {shared[I]...};
  const Tile out = shared_out;
  for (Index r = 0; r < out.rows; ++r) {
    const float* const rows[] = {operands[I].data + r * operands[I].row_stride...};
    const Vec firsts[] = {Vec((Repeats >> I & 1) != 0 ? *rows[I] : 0.F)...};
    float* const y = out.data + r * out.row_stride;
    for_each_vector(out.columns, [&](Index c, auto lanes) {
      fetch_ahead(ahead, r * out.columns + c, 1);
      lanes.store(
          apply_to_lanes<F>(((Repeats >> I & 1) != 0 ? firsts[I] : lanes.load(rows[I] + c))...),
          y + c);
    });
  }
}

template <class F>
[[gnu::flatten]] void map(const Operand* operands, const Tile& out, const Streams& shared) {
  const Streams ahead = shared;
  int repeats = 0;
  for (int i = 0; i < F::arity; ++i) repeats |= static_cast<int>(operands[i].repeats) << i;
  unroll<1 << F::arity>([&](auto pattern) {
    if (repeats == pattern)
      map_rows<F, pattern>(operands, out, ahead, std::make_integer_sequence<int, F::arity>{});
  });
}

template <class... F>
constexpr std::array<MapKernel, sizeof...(F)> map_kernels(fn::List<F...> /*functions*/) {
  return {map<F>...};
}

[[gnu::flatten]] inline void blend_rows(const float* x, const Index* sources, const float* weights,
                                        Index taps, const Tile& shared) {
  const Tile out = shared;
  for (Index r = 0; r < out.rows; ++r, sources += taps, weights += taps) {
    for_each_vector(out.columns, [&](Index c, auto lanes) {
      Vec sum = 0.F;
      for (Index t = 0; t < taps; ++t) {
        sum = mul_add(lanes.load(x + sources[t] * out.row_stride + c), Vec(weights[t]), sum);
      }
      lanes.store(sum, out.data + r * out.row_stride + c);
    });
  }
}

}  // namespace bitmill::cpu::BITMILL_TARGET

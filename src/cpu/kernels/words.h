// Packing codes into words, and compressed weights back into floats.
#pragma once

#include "cpu/kernels/integers.h"

namespace bitmill::cpu::BITMILL_TARGET {

template <int Bits>
void pack_columns(const WordPacking& job, Index c, auto lanes) {
  constexpr int kPerWord = 32 / Bits;
  const Ints flip = job.is_signed ? 128 : 0;
  const Ints zero = as_ints(lanes.load(reinterpret_cast<const float*>(job.zeros) + c)) + flip;
  Ints sum = 0;
  float* out = job.out + c;
  for (Index row = 0; row < job.rows; row += kPerWord, out += job.out_stride) {
    Ints word = 0;
    unroll<kPerWord>([&](auto i) {
      if (row + i >= job.rows) return;
      const Ints weight =
          (as_ints(load_lanes(job.codes + (row + i) * job.row_stride + c, lanes)) ^ flip) - zero;
      word = word | (weight & ((1 << Bits) - 1)) << i * Bits;
      sum = sum + weight;
    });
    lanes.store(as_lanes(word), out);
  }
  if (job.sums != nullptr)
    lanes.store(as_lanes(as_ints(lanes.load(job.sums + c)) + sum), job.sums + c);
}

[[gnu::flatten]] inline void pack_words(const WordPacking& shared) {
  const WordPacking job = shared;
  for_each_vector(job.columns, [&](Index c, auto lanes) {
    if (job.bits == 4) pack_columns<4>(job, c, lanes);
    if (job.bits == 8) pack_columns<8>(job, c, lanes);
    if (job.bits == 16) pack_columns<16>(job, c, lanes);
  });
}

template <int Bits>
void expand_columns(const WordExpansion& job, Index c) {
  constexpr int kPerWord = 32 / Bits;
  const Vec zero = load(job.zeros + c);
  const Vec scale = load(job.scales + c);
  for (Index row = 0; row < job.rows; row += kPerWord) {
    const Ints word = as_ints(load(job.words + row / kPerWord * job.stride + c));
    __builtin_prefetch(job.words + row / kPerWord * job.stride + c + 1024);
    unroll<kPerWord>([&](auto i) {
      const Ints code = job.is_signed ? word << (32 - Bits - i * Bits) >> (32 - Bits)
                                      : word >> i * Bits & ((1 << Bits) - 1);
      store((to_real(code) - zero) * scale, job.out + (row + i) * job.stride + c);
    });
  }
}

[[gnu::flatten]] inline void expand_words(const WordExpansion& shared) {
  const WordExpansion job = shared;
  for (Index c = 0; c < job.stride; c += kLanes)
    job.bits == 4 ? expand_columns<4>(job, c) : expand_columns<8>(job, c);
}

}  // namespace bitmill::cpu::BITMILL_TARGET

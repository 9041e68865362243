// The integer half of simd.h: `Ints`, which behaves like an int32 in every lane, bytes in memory,
// and dot products. It is the only place with raw intrinsics.
#pragma once

#include <cstdint>
#include "cpu/kernels/simd.h"

namespace bitmill::cpu::BITMILL_TARGET {

#ifdef BITMILL_SCALAR

using Ints = std::int32_t;
using math::to_real;

inline Ints as_ints(Vec x) { return __builtin_bit_cast(Ints, x); }
inline Vec as_lanes(Ints x) { return __builtin_bit_cast(Vec, x); }

inline Vec load_lanes(const std::uint8_t* from, AllLanes /*lanes*/) { return as_lanes(*from); }
template <std::unsigned_integral T>
void store_lanes(Vec x, T* to, AllLanes /*lanes*/) {
  *to = static_cast<T>(as_ints(x));
}
inline void store_interleaved(Vec a, Vec b, Vec c, std::uint8_t* to) {
  for (const Vec x : {a, b, c}) store_lanes(x, to++, {});
}

inline Vec larger_bytes(Vec a, Vec b) {
  std::uint32_t word = 0;
  for (std::uint32_t byte = 255; byte != 0; byte <<= 8)
    word |= std::max(as_ints(a) & byte, as_ints(b) & byte);
  return as_lanes(static_cast<Ints>(word));
}

inline Ints look_up(const std::uint8_t* table, Ints code) { return table[code]; }

inline Ints add_pair_products(Ints sum, Ints a, Ints b) {
  return sum + static_cast<std::int16_t>(a) * static_cast<std::int16_t>(b) + (a >> 16) * (b >> 16);
}

#else

struct Ints {
  Ints() = default;
  // NOLINTBEGIN(google-explicit-constructor): a number stands for itself in every lane.
  Ints(std::int32_t x) : raw(hn::Set(Integers(), x)) {}
  Ints(hn::Vec<Integers> x) : raw(x) {}
  // NOLINTEND(google-explicit-constructor)

  hn::Vec<Integers> raw;
};

inline Ints as_ints(Vec x) { return hn::BitCast(Integers(), x.raw); }
inline Vec as_lanes(Ints x) { return hn::BitCast(Floats(), x.raw); }

inline Ints operator+(Ints a, Ints b) { return a.raw + b.raw; }
inline Ints operator-(Ints a, Ints b) { return a.raw - b.raw; }
inline Ints operator*(Ints a, Ints b) { return a.raw * b.raw; }
inline Ints operator-(Ints x) { return hn::Neg(x.raw); }
inline Ints operator&(Ints a, Ints b) { return hn::And(a.raw, b.raw); }
inline Ints operator|(Ints a, Ints b) { return hn::Or(a.raw, b.raw); }
inline Ints operator^(Ints a, Ints b) { return hn::Xor(a.raw, b.raw); }
inline Ints operator<<(Ints x, Ints count) { return x.raw << count.raw; }
inline Ints operator>>(Ints x, Ints count) { return x.raw >> count.raw; }
inline Ints larger(Ints a, Ints b) { return hn::Max(a.raw, b.raw); }
inline Ints smaller(Ints a, Ints b) { return hn::Min(a.raw, b.raw); }

inline Vec to_real(Ints x) { return hn::ConvertTo(Floats(), x.raw); }
inline Ints truncated(Vec x) { return hn::ConvertTo(Integers(), select(is_nan(x), 0.F, x).raw); }
inline Ints to_whole(Ints x) { return x; }
inline Ints as_byte(Ints x) { return x; }

inline Vec larger_bytes(Vec a, Vec b) {
  const hn::Repartition<std::uint8_t, Floats> bytes;
  return hn::BitCast(Floats(), hn::Max(hn::BitCast(bytes, a.raw), hn::BitCast(bytes, b.raw)));
}

inline Ints multiply_high(Ints a, Ints b) {
  const hn::RepartitionToWide<Words> pairs;
  const auto odd_of = [&](Ints x) {
    return hn::BitCast(Integers(), hn::ShiftRight<32>(hn::BitCast(pairs, x.raw)));
  };
  const auto rounded = [&](auto x, auto y) {
    return hn::BitCast(pairs, hn::MulEven(x, y)) + hn::Set(pairs, 1 << 30);
  };
  return hn::OddEven(hn::BitCast(Integers(), hn::ShiftLeft<1>(rounded(odd_of(a), odd_of(b)))),
                     hn::BitCast(Integers(), hn::ShiftRight<31>(rounded(a.raw, b.raw))));
}

template <std::same_as<Ints>... T>
Ints lane_by_lane(auto function, T... operands) {
  std::int32_t results[kLanes];
  const auto apply = [&](const auto&... lanes) {
    for (int i = 0; i < kLanes; ++i) results[i] = function(lanes.of[i]...);
  };
  struct Lanes {
    std::int32_t of[kLanes];
  };
  apply(__builtin_bit_cast(Lanes, operands)...);
  return hn::LoadU(Integers(), results);
}

template <class T>
using Narrow = hn::Rebind<T, Floats>;

/// The low bits of each lane.
template <class T>
hn::Vec<Narrow<T>> narrowed(Vec x) {
#if HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(T) == 1) return {_mm512_cvtepi32_epi8(as_ints(x).raw.raw)};
  if constexpr (sizeof(T) == 2) return {_mm512_cvtepi32_epi16(as_ints(x).raw.raw)};
#else
  return hn::TruncateTo(Narrow<T>(), hn::BitCast(Words(), x.raw));
#endif
}

inline Vec load_lanes(const std::uint8_t* from, AllLanes /*lanes*/) {
  return as_lanes(hn::PromoteTo(Integers(), hn::LoadU(Narrow<std::uint8_t>(), from)));
}
template <std::unsigned_integral T>
void store_lanes(Vec x, T* to, AllLanes /*lanes*/) {
  hn::StoreU(narrowed<T>(x), Narrow<T>(), to);
}
inline void store_interleaved(Vec a, Vec b, Vec c, std::uint8_t* to) {
  using Byte = std::uint8_t;
  hn::StoreInterleaved3(narrowed<Byte>(a), narrowed<Byte>(b), narrowed<Byte>(c), Narrow<Byte>(),
                        to);
}

inline Vec load_lanes(const std::uint8_t* from, const FirstLanes& lanes) {
#if HWY_TARGET <= HWY_AVX3
  return as_lanes(
      hn::Vec<Integers>{_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(lanes.mask().raw, from))});
#else
  if (lanes.count() == kLanes) return load_lanes(from, AllLanes());
  std::uint64_t bytes = 0;
  for (Index i = lanes.count(); i-- > 0;) bytes = bytes << 8 | from[i];
  return load_lanes(reinterpret_cast<const std::uint8_t*>(&bytes), AllLanes());
#endif
}

template <std::unsigned_integral T>
void store_lanes(Vec x, T* to, const FirstLanes& lanes) {
#if HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(T) == 1) _mm_mask_storeu_epi8(to, lanes.mask().raw, narrowed<T>(x).raw);
  if constexpr (sizeof(T) == 2) _mm256_mask_storeu_epi16(to, lanes.mask().raw, narrowed<T>(x).raw);
#else
  if (lanes.count() == kLanes) return store_lanes(x, to, AllLanes());
  T whole[kLanes];
  store_lanes(x, whole, AllLanes());
  std::memcpy(to, whole, lanes.count() * sizeof(T));
#endif
}

/// Without Highway's care for numbers that are out of range.
inline Ints to_whole(Vec x) {
#if HWY_TARGET <= HWY_AVX3
  return hn::Vec<Integers>{_mm512_cvtps_epi32(x.raw.raw)};
#elif HWY_TARGET == HWY_AVX2
  return hn::Vec<Integers>{_mm256_cvtps_epi32(x.raw.raw)};
#else
  return hn::NearestInt(x.raw);
#endif
}

/// Finds the word of the table that holds the entry, and then the byte in it.
inline Ints look_up(const std::uint8_t* table, Ints code) {
  const Ints place = code >> 2;
#if HWY_TARGET <= HWY_AVX3
  const auto half = [&](const std::uint8_t* from) {
    return _mm512_permutex2var_epi32(_mm512_loadu_si512(from), place.raw.raw,
                                     _mm512_loadu_si512(from + 64));
  };
  const __m512i words = _mm512_mask_blend_epi32(
      _mm512_test_epi32_mask(code.raw.raw, _mm512_set1_epi32(128)), half(table), half(table + 128));
  return Ints(hn::Vec<Integers>{_mm512_rorv_epi32(words, (code << 3).raw.raw)}) & 255;
#else
  const Ints words =
      hn::GatherIndex(Integers(), reinterpret_cast<const std::int32_t*>(table), place.raw);
  return words >> ((code & 3) << 3) & 255;
#endif
}

/// Each lane of `a` and of `b` is two int16.
inline Ints add_pair_products(Ints sum, Ints a, Ints b) {
#if HWY_ARCH_X86
  // As one statement, or GCC makes all of a tile's products first and runs out of registers.
  decltype(sum.raw.raw) products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum.raw.raw), "=&v"(products)
      : "v"(a.raw.raw), "v"(b.raw.raw));
  return sum;
#else
  return sum + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
/// Each lane of `a` is four uint8, and of `b` four int8.
inline Ints add_quad_products(Ints sum, Ints a, Ints b) {
  // GCC 12 copies the sum before and after the intrinsic.
#ifdef __AVX512VNNI__
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
#else
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw.raw) : "x"(a.raw.raw), "x"(b.raw.raw));
#endif
  return sum;
}
#endif

#endif

/// `word`, whose lanes have zeros in this byte, with a vector of codes there.
template <int Byte>
Ints with_codes(Ints word, const std::uint8_t* from) {
#if !defined(BITMILL_SCALAR) && HWY_TARGET <= HWY_AVX3
  const __m512i codes =
      _mm512_broadcast_i32x4(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  const Ints places = Ints(hn::Iota(Integers(), 0)) * 0x01010101;
  return hn::Vec<Integers>{
      _mm512_mask_shuffle_epi8(word.raw.raw, 0x1111111111111111U << Byte, codes, places.raw.raw)};
#else
  return word | as_ints(load_lanes(from, AllLanes())) << 8 * Byte;
#endif
}

inline Vec as_lanes(Vec x) { return x; }
Vec load_lanes(const float* from, const auto& lanes) { return lanes.load(from); }
void store_lanes(Vec x, float* to, const auto& lanes) { lanes.store(x, to); }

/// One of the functions of cpu/lanes.h.
template <class F>
Vec apply_to_lanes(auto... operands) {
  if constexpr (requires { F::takes_integers; }) {
    return as_lanes(F::apply(as_ints(operands)...));
  } else {
    return as_lanes(F::apply(operands...));
  }
}

}  // namespace bitmill::cpu::BITMILL_TARGET

// The integer half of simd.h: `Ints`, which behaves like an int32 in every lane, bytes in memory,
// and dot products. It is the only place with raw intrinsics.
#pragma once

#include <cstdint>
#include "cpu/kernels/simd.h"

namespace bitmill::cpu::BITMILL_TARGET {

#ifdef BITMILL_SCALAR

using Ints = std::int32_t;
using math::smaller;
using math::to_real;
using math::to_whole;

inline Ints as_ints(Vec x) { return __builtin_bit_cast(Ints, x); }
inline Vec as_lanes(Ints x) { return __builtin_bit_cast(Vec, x); }

template <std::unsigned_integral T>
Vec load_lanes(const T* from, AllLanes /*lanes*/) {
  return as_lanes(*from);
}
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

using CodeTable = const std::uint8_t*;

inline Ints add_if_greater(Ints sum, Ints step, Ints a, Ints b) { return a > b ? sum + step : sum; }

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

/// sum + step, where a > b.
inline Ints add_if_greater(Ints sum, Ints step, Ints a, Ints b) {
  return hn::IfThenElse(a.raw > b.raw, sum.raw + step.raw, sum.raw);
}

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

inline Ints multiply_by_float64(Ints x, Ints low, Ints high) {
  const hn::Half<Integers> half;
  const hn::Rebind<double, decltype(half)> doubles;
  const hn::RebindToUnsigned<decltype(doubles)> longs;
  const auto product = [&](auto part) {
    const auto bits = [&](Ints word) {
      return hn::PromoteTo(longs, hn::BitCast(hn::Half<Words>(), part(word.raw)));
    };
    const auto y = hn::PromoteTo(doubles, part(x.raw)) *
                   hn::BitCast(doubles, hn::Or(hn::ShiftLeft<32>(bits(high)), bits(low)));
    return hn::DemoteTo(
        half,
        hn::IfThenZeroElse(hn::IsNaN(y), y + hn::CopySign(hn::Set(doubles, math::kNearlyHalf), y)));
  };
  return hn::Combine(Integers(), product([&](auto v) { return hn::UpperHalf(half, v); }),
                     product([&](auto v) { return hn::LowerHalf(half, v); }));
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

template <std::unsigned_integral T>
Vec load_lanes(const T* from, AllLanes /*lanes*/) {
  return as_lanes(hn::PromoteTo(Integers(), hn::LoadU(Narrow<T>(), from)));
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

template <std::unsigned_integral T>
Vec load_lanes(const T* from, const FirstLanes& lanes) {
#if HWY_TARGET <= HWY_AVX3
  hn::Vec<Narrow<T>> some;
  if constexpr (sizeof(T) == 1) some.raw = _mm_maskz_loadu_epi8(lanes.mask().raw, from);
  if constexpr (sizeof(T) == 2) some.raw = _mm256_maskz_loadu_epi16(lanes.mask().raw, from);
  return as_lanes(hn::PromoteTo(Integers(), some));
#else
  if (lanes.count() == kLanes) return load_lanes(from, AllLanes());
  std::conditional_t<sizeof(T) == 1, std::uint64_t, unsigned __int128> some = 0;
  for (Index i = lanes.count(); i-- > 0;) some = some << 8 * sizeof(T) | from[i];
  T whole[kLanes];
  std::memcpy(whole, &some, sizeof whole);
  return load_lanes(whole, AllLanes());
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

/// 256 bytes. A lookup finds the word that holds the entry, and then the byte in it.
class CodeTable {
 public:
#if HWY_TARGET <= HWY_AVX3
  explicit CodeTable(const std::uint8_t* table) {
    unroll<4>([&](auto i) { quarters_[i] = _mm512_loadu_si512(table + 64 * i); });
  }

  Ints operator[](Ints code) const {
    const __m512i place = (code >> 2).raw.raw;
    const __m512i words =
        _mm512_mask_blend_epi32(_mm512_test_epi32_mask(code.raw.raw, _mm512_set1_epi32(128)),
                                _mm512_permutex2var_epi32(quarters_[0], place, quarters_[1]),
                                _mm512_permutex2var_epi32(quarters_[2], place, quarters_[3]));
    return Ints(hn::Vec<Integers>{_mm512_rorv_epi32(words, (code << 3).raw.raw)}) & 255;
  }

 private:
  __m512i quarters_[4];
#else
  explicit CodeTable(const std::uint8_t* table)
      : words_(reinterpret_cast<const std::int32_t*>(table)) {}

  Ints operator[](Ints code) const {
    return Ints(hn::GatherIndex(Integers(), words_, (code >> 2).raw)) >> ((code & 3) << 3) & 255;
  }

 private:
  const std::int32_t* words_;
#endif
};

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

/// Puts vectors of codes into the bytes of words.
class CodePlacer {
 public:
#if !defined(BITMILL_SCALAR) && HWY_TARGET <= HWY_AVX3
  CodePlacer() {
    // GCC would make a mask that it knows anew for each use.
    for (__mmask64 bytes = 0x1111111111111111U; __mmask64 & mask : masks_) {
      asm volatile("kmovq %1, %0" : "=k"(mask) : "r"(bytes));
      bytes <<= 1;
    }
  }

  /// `word`, whose lanes have zeros in this byte, with the codes there.
  template <int Byte>
  Ints with_codes(Ints word, const std::uint8_t* from) const {
    const __m512i codes =
        _mm512_broadcast_i32x4(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
    const Ints places = Ints(hn::Iota(Integers(), 0)) * 0x01010101;
    return hn::Vec<Integers>{
        _mm512_mask_shuffle_epi8(word.raw.raw, masks_[Byte], codes, places.raw.raw)};
  }

 private:
  __mmask64 masks_[3];
#else
  template <int Byte>
  Ints with_codes(Ints word, const std::uint8_t* from) const {
    return word | as_ints(load_lanes(from, AllLanes())) << 8 * Byte;
  }
#endif
};

/// A zero point, and the lowest and highest code.
struct CodeBounds {
  std::int32_t zero;
  std::int32_t low;
  std::int32_t high;

  Ints code(Ints steps) const { return smaller(larger(steps + zero, Ints(low)), Ints(high)); }
};

/// Stores the first `count` of the codes for these steps, which must not be near the largest int32.
template <int Vectors>
void store_codes(const Ints (&steps)[Vectors], const CodeBounds& bounds, std::uint8_t* to,
                 Index count) {
#if !defined(BITMILL_SCALAR) && HWY_ARCH_X86
  if constexpr (Vectors > 1) {  // Packing saturates, and does the rest on fewer vectors.
    const hn::Repartition<std::int16_t, Floats> halves;
    const hn::Repartition<std::uint8_t, Floats> bytes;
    const auto pair = [&](int first) {
      const auto both = hn::ReorderDemote2To(halves, steps[std::min(first, Vectors - 1)].raw,
                                             steps[std::min(first + 1, Vectors - 1)].raw);
      return hn::SaturatedAdd(both, hn::Set(halves, static_cast<std::int16_t>(bounds.zero))).raw;
    };
    const auto front = pair(0);
#if HWY_TARGET <= HWY_AVX3
    hn::Vec<decltype(bytes)> codes{_mm512_packus_epi16(front, Vectors > 2 ? pair(2) : front)};
#else
    hn::Vec<decltype(bytes)> codes{_mm256_packus_epi16(front, Vectors > 2 ? pair(2) : front)};
#endif
    codes = hn::Min(hn::Max(codes, hn::Set(bytes, static_cast<std::uint8_t>(bounds.low))),
                    hn::Set(bytes, static_cast<std::uint8_t>(bounds.high)));
    // Each 16 bytes now hold a word of each vector.
    const Ints lane = hn::Iota(Integers(), 0);
    const Ints order = (lane & (kLanes / 4 - 1)) * 4 + (lane >> (kLanes == 16 ? 2 : 1));
    const auto words = hn::TableLookupLanes(hn::BitCast(Integers(), codes),
                                            hn::IndicesFromVec(Integers(), order.raw));
#if HWY_TARGET <= HWY_AVX3
    if constexpr (Vectors == 2)
      return _mm256_mask_storeu_epi8(to, _bzhi_u32(~0U, count), _mm512_castsi512_si256(words.raw));
    return _mm512_mask_storeu_epi8(to, _bzhi_u64(~std::uint64_t{0}, count), words.raw);
#else
    if (count == Index{Vectors} * kLanes)
      return void(std::memcpy(to, &words, Index{Vectors} * kLanes));
    const auto copy = words;
    return void(std::memcpy(to, &copy, count));
#endif
  }
#endif
  unroll<Vectors>([&](auto v) {
    store_lanes(as_lanes(bounds.code(steps[v])), to + v * kLanes, FirstLanes(count - v * kLanes));
  });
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

#if !defined(BITMILL_SCALAR) && (defined(__AVX512VBMI__) || HWY_TARGET == HWY_AVX2)
using ByteVec = hn::Vec<hn::Repartition<std::uint8_t, Floats>>;

/// One shuffle looks up bytes of so many bits.
inline constexpr int kChunk = kLanes == 16 ? 6 : 4;

inline ByteVec load_table(const std::uint8_t* from) {
  const hn::Repartition<std::uint8_t, Floats> bytes;
  return kChunk == 6 ? hn::LoadU(bytes, from) : hn::LoadDup128(bytes, from);
}

/// As one statement, like `add_pair_products`. The sum never saturates, but on Zen 5 the saturating
/// add keeps off the shuffle units, which is worth 18%.
inline ByteVec add_entries(ByteVec sum, ByteVec table, ByteVec indices) {
  decltype(sum.raw) entries;
#ifdef __AVX512VBMI__
  asm("vpermb %2, %3, %1\n\tvpaddusb %1, %0, %0"
      : "+v"(sum.raw), "=&v"(entries)
      : "v"(table.raw), "v"(indices.raw));
#else
  asm("vpshufb %3, %2, %1\n\tvpaddusb %1, %0, %0"
      : "+v"(sum.raw), "=&v"(entries)
      : "v"(table.raw), "v"(indices.raw));
#endif
  return sum;
}

inline std::uint64_t bits_of(hn::Mask<hn::Repartition<std::uint8_t, Floats>> mask) {
  std::uint64_t bits = 0;
  hn::StoreMaskBits(hn::Repartition<std::uint8_t, Floats>(), mask,
                    reinterpret_cast<std::uint8_t*>(&bits));
  return bits;
}
#endif

}  // namespace bitmill::cpu::BITMILL_TARGET

// With integers.h, the one layer that differs between instruction sets. It gives the kernels `Vec`,
// which behaves like a float in every lane, with what ops/math.h asks of such a type.
//
// Everything in this folder is compiled once for each instruction set, with that set's compiler
// flags, into the namespace that BITMILL_TARGET names. It must not cause a shared inline function
// to be emitted, or the linker could hand wide instructions to a narrow CPU; a test checks this.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "cpu/kernels.h"

#ifndef BITMILL_SCALAR
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES
#define HWY_DISABLE_F16C
#include <hwy/highway.h>
#endif

namespace bitmill::cpu::BITMILL_TARGET {

#ifdef BITMILL_SCALAR

using Vec = float;
using math::larger;
using math::mul_add;

inline constexpr int kLanes = 1;
inline constexpr int kRegisters = 16;

inline Vec load(const void* from) {
  Vec x = 0;
  std::memcpy(&x, from, sizeof x);
  return x;
}
inline void store(Vec x, float* to) { std::memcpy(to, &x, sizeof x); }
inline Vec load_repeated(const void* from) { return load(from); }
inline float first_lane(Vec x) { return x; }
template <int Distance>
Vec swap_lanes(Vec x);
inline Vec even_lanes(Vec low, Vec /*high*/) { return low; }
inline Vec odd_lanes(Vec /*low*/, Vec high) { return high; }
template <int Half>
Vec interleaved(Vec a, Vec b) {
  return Half == 0 ? a : b;
}
inline void store_interleaved(Vec a, Vec b, Vec c, float* to) {
  for (const Vec x : {a, b, c}) store(x, to++);
}

#else

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Integers = hn::RebindToSigned<Floats>;
using Mask = hn::Mask<Floats>;

inline constexpr int kLanes = hn::MaxLanes(Floats());
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX2 ? 16 : 32;

struct Vec {
  Vec() = default;
  // NOLINTBEGIN(google-explicit-constructor): a float stands for itself in every lane.
  Vec(float x) : raw(hn::Set(Floats(), x)) {}
  Vec(hn::Vec<Floats> x) : raw(x) {}
  // NOLINTEND(google-explicit-constructor)

  hn::Vec<Floats> raw;
};

inline Vec load(const float* from) { return hn::LoadU(Floats(), from); }
inline void store(Vec x, float* to) { hn::StoreU(x.raw, Floats(), to); }
/// One word in every lane. It need not be aligned, nor be a float.
inline Vec load_repeated(const void* from) {
  float word = 0;
  std::memcpy(&word, from, sizeof word);
  return word;
}
inline float first_lane(Vec x) { return hn::GetLane(x.raw); }

inline Vec operator+(Vec a, Vec b) { return a.raw + b.raw; }
inline Vec operator-(Vec a, Vec b) { return a.raw - b.raw; }
inline Vec operator*(Vec a, Vec b) { return a.raw * b.raw; }
inline Vec operator/(Vec a, Vec b) { return a.raw / b.raw; }
inline Vec operator-(Vec x) { return hn::Neg(x.raw); }
inline Mask operator<(Vec a, Vec b) { return a.raw < b.raw; }
inline Mask operator==(Vec a, Vec b) { return a.raw == b.raw; }
inline Mask is_nan(Vec x) { return hn::IsNaN(x.raw); }
inline Vec select(Mask mask, Vec yes, Vec no) { return hn::IfThenElse(mask, yes.raw, no.raw); }
inline Vec mul_add(Vec a, Vec b, Vec c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
inline Vec abs(Vec x) { return hn::Abs(x.raw); }
inline Vec copysign(Vec size, Vec sign) { return hn::CopySign(size.raw, sign.raw); }
inline Vec floor(Vec x) { return hn::Floor(x.raw); }
inline Vec rint(Vec x) { return hn::Round(x.raw); }
inline Vec sqrt(Vec x) { return hn::Sqrt(x.raw); }

inline Vec flushed(Vec x) { return select(x == 0.F, copysign(0.F, x), x); }
// Only x86's own minimum and maximum treat NaN and signed zeros as ops/math.h defines.
inline Vec larger(Vec a, Vec b) {
  return HWY_ARCH_X86 ? hn::Max(a.raw, b.raw) : flushed(select(b < a, a, b));
}
inline Vec smaller(Vec a, Vec b) {
  return HWY_ARCH_X86 ? hn::Min(a.raw, b.raw) : flushed(select(a < b, a, b));
}

inline Vec low_bits_as_exponent(Vec x) {
  return hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(Words(), x.raw)));
}
inline Vec exponent_field(Vec x) {
  return hn::ConvertTo(Floats(),
                       hn::BitCast(Integers(), hn::ShiftRight<23>(hn::BitCast(Words(), x.raw))));
}
inline Vec significand(Vec x) {
  return hn::Or(hn::And(x.raw, hn::BitCast(Floats(), hn::Set(Words(), 0x007FFFFF))), Vec(1).raw);
}

inline Vec with_exceptions(Vec usual, Mask is_rare, double (*rare)(double), Vec x) {
  if (hn::AllFalse(Floats(), is_rare)) return usual;
  float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) lane = static_cast<float>(rare(lane));
  return select(is_rare, load(lanes), usual);
}

/// Lane i of the result is lane i ^ Distance.
template <int Distance>
Vec swap_lanes(Vec x) {
  const auto lanes = hn::Xor(hn::Iota(Integers(), 0), hn::Set(Integers(), Distance));
  return hn::TableLookupLanes(x.raw, hn::IndicesFromVec(Floats(), lanes));
}
/// Every other lane of the two vectors laid end to end.
inline Vec even_lanes(Vec low, Vec high) { return hn::ConcatEven(Floats(), high.raw, low.raw); }
inline Vec odd_lanes(Vec low, Vec high) { return hn::ConcatOdd(Floats(), high.raw, low.raw); }
/// One half of a0, b0, a1, b1, ...
template <int Half>
Vec interleaved(Vec a, Vec b) {
  const auto from =
      hn::IndicesFromVec(Floats(), hn::ShiftRight<1>(hn::Iota(Integers(), Half * kLanes)));
  return hn::OddEven(hn::TableLookupLanes(b.raw, from), hn::TableLookupLanes(a.raw, from));
}
inline void store_interleaved(Vec a, Vec b, Vec c, float* to) {
  hn::StoreInterleaved3(a.raw, b.raw, c.raw, Floats(), to);
}

#endif

/// Memory access to whole vectors.
struct AllLanes {
  AllLanes() = default;
  explicit AllLanes(Index /*count*/) {}

  Vec load(const float* from) const { return BITMILL_TARGET::load(from); }
  void store(Vec x, float* to) const { BITMILL_TARGET::store(x, to); }
  Vec choose(Vec inside, Vec /*outside*/) const { return inside; }
};

#ifdef BITMILL_SCALAR
using FirstLanes = AllLanes;
#else
/// The same for the first `count` lanes. Memory beyond them is never touched.
class FirstLanes {
 public:
  explicit FirstLanes(Index count)
      : count_(count < kLanes ? count : kLanes), mask_(hn::FirstN(Floats(), count_)) {}

  Vec load(const float* from) const {
    if (kAvoidMasks && count_ == kLanes) return BITMILL_TARGET::load(from);
    if (HWY_ARCH_X86) return hn::MaskedLoad(mask_, Floats(), from);
    float lanes[kLanes] = {};
    std::memcpy(lanes, from, count_ * sizeof(float));
    return BITMILL_TARGET::load(lanes);
  }
  void store(Vec x, float* to) const {
    if (kAvoidMasks && count_ == kLanes) return BITMILL_TARGET::store(x, to);
    if (HWY_ARCH_X86) return hn::BlendedStore(x.raw, mask_, Floats(), to);
    std::memcpy(to, &x, count_ * sizeof(float));
  }
  Vec choose(Vec inside, Vec outside) const { return select(mask_, inside, outside); }

  Index count() const { return count_; }
  Mask mask() const { return mask_; }

 private:
  static constexpr bool kAvoidMasks = kLanes < 16;  // Only AVX-512 has them for free.

  Index count_;
  Mask mask_;
};
#endif

/// Calls `body(i)` for i = 0 .. Count - 1, with i a compile-time constant. Arrays of vectors stay
/// in registers only if they are indexed so.
template <int Count>
void unroll(auto&& body) {
  [&]<int... I>(std::integer_sequence<int, I...>) { (body(std::integral_constant<int, I>{}), ...); }
  (std::make_integer_sequence<int, Count>{});
}

/// Calls `body(i, lanes)` for each vector of `count` floats, the last of which may be partial.
inline void for_each_vector(Index count, auto&& body) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, AllLanes());
  if (kLanes > 1 && i < count) body(i, FirstLanes(count - i));
}

/// Finishes some sums and stores them. `for_each_sum(body)` calls `body(sum, lanes, column,
/// offset)` for each, where `offset` is its place in `out`. Each part of the finish is tested once
/// for all.
inline void finish_and_store(const Finish& finish, float* out, auto&& for_each_sum) {
  if (const float* bias = finish.bias) {
    for_each_sum(
        [&](Vec& sum, auto lanes, Index column, Index) { sum = sum + lanes.load(bias + column); });
  }
  if (const float* residual = finish.residual) {
    for_each_sum(
        [&](Vec& sum, auto lanes, Index, Index at) { sum = sum + lanes.load(residual + at); });
  }
  if (finish.clamps) {
    for_each_sum(
        [&](Vec& sum, auto...) { sum = fn::Clamp::apply<Vec>(sum, finish.low, finish.high); });
  }
  for_each_sum([&](Vec& sum, auto lanes, Index, Index at) { lanes.store(sum, out + at); });
}

/// Starts fetching `floats` from position `at` of each stream. Unless it is inlined early, GCC sees
/// no effect in it and drops the calls.
[[gnu::always_inline]] inline void fetch_ahead(const Streams& streams, Index at, Index floats) {
  for (int s = 0; s < streams.count; ++s) {
    for (Index i = 0; i < floats; i += 16) __builtin_prefetch(streams.starts[s] + at + i, 0, 2);
  }
}

}  // namespace bitmill::cpu::BITMILL_TARGET

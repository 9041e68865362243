// Float32 elementary functions, written once for any type V that behaves like a float: the plain
// evaluator uses float itself, and the kernels use vectors. Every step is an exactly rounded IEEE
// operation, so all of them give the same bits. The polynomials are minimax fits; math_test.cpp
// holds each function to the error stated here.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <numbers>
#include "core/arithmetic.h"
#include "ops/series.h"

namespace bitmill::math {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

// What V must offer besides + - * / < <= ==, given here for scalars.

using std::abs;
using std::copysign;

using std::rint;
using std::sqrt;

template <class T>
T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

/// Arithmetic reads a denormal as zero (see FloatMode). This does so for what only picks or rounds,
/// where it would otherwise depend on the instructions that the compiler chose.
template <class T>
T flushed(T x) {
  if constexpr (std::is_same_v<T, float>) {
    const auto bits = std::bit_cast<std::uint32_t>(x);
    if ((bits & 0x7F800000) == 0) return std::bit_cast<float>(bits & 0x80000000);
  }
  return x;
}

/// Both give `b` when the two are equal or unordered, as x86 does.
template <class T>
T larger(T a, T b) {
  return flushed(a > b ? a : b);
}
template <class T>
T smaller(T a, T b) {
  return flushed(a < b ? a : b);
}

template <class T>
T floor(T x) {
  return std::floor(flushed(x));
}

template <class T>
bool is_nan(T x) {
  return std::isnan(x);
}

/// a * b + c, rounded once. In double the product is exact, and rounding the sum twice can only go
/// wrong if it lands halfway between two floats; that rare case takes the slow library call.
inline float mul_add(float a, float b, float c) {
  const double sum = static_cast<double>(a) * b + c;
  const bool halfway = (std::bit_cast<std::uint64_t>(sum) & 0x1FFFFFFF) == 0x10000000;
  if (halfway) [[unlikely]] {
    return std::fma(a, b, c);
  }
  return static_cast<float>(sum);
}

/// The nearest int32, for x below 2^31. Ties go to even.
inline std::int32_t to_whole(float x) {
  return static_cast<std::int32_t>(rint(larger(x, -0x1p31F)));
}
inline std::int32_t to_whole(std::int32_t x) { return x; }
/// Toward zero. It saturates, and takes NaN as 0.
inline std::int32_t truncated(float x) { return narrow<std::int32_t>(x); }
inline float to_real(std::int32_t x) { return static_cast<float>(x); }
inline std::uint8_t as_byte(std::int32_t x) { return static_cast<std::uint8_t>(x); }

inline std::int32_t multiply_high(std::int32_t a, std::int32_t b) {
  return static_cast<std::int32_t>((std::int64_t{a} * b + (1 << 30)) >> 31);
}

/// Adding this and dropping the fraction rounds ties away from zero.
inline constexpr double kNearlyHalf = 0.49999999999999994;

inline std::int32_t multiply_by_float64(std::int32_t x, std::uint32_t low, std::uint32_t high) {
  const double y = x * std::bit_cast<double>(std::uint64_t{high} << 32 | low);
  return narrow<std::int32_t>(y + copysign(kNearlyHalf, y));
}

/// The float whose sign and exponent fields are the low nine bits of `x`.
inline float low_bits_as_exponent(float x) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) << 23);
}

/// The sign and exponent fields of `x`, as a number.
inline float exponent_field(float x) {
  return static_cast<float>(std::bit_cast<std::uint32_t>(x) >> 23);
}

/// The significand of `x`, in [1, 2).
inline float significand(float x) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(x) & 0x007FFFFF) | 0x3F800000);
}

/// `usual`, but `rare(x)` where `is_rare` holds.
inline float with_exceptions(float usual, bool is_rare, double (*rare)(double), float x) {
  return is_rare ? static_cast<float>(rare(x)) : usual;
}

// The functions. Double precision has no kernels, and goes by series.

inline double exp(double x) { return series::exp(x); }
inline double log(double x) { return series::log(x); }
inline double sin(double x) { return series::sin(x); }
inline double cos(double x) { return series::cos(x); }
inline double mul_add(double a, double b, double c) { return std::fma(a, b, c); }
inline double erf(double x) { return series::erf(x); }
inline double gelu(double x) { return x * (1 + erf(x / std::numbers::sqrt2)) / 2; }
inline double tanh(double x) { return series::tanh(x); }

/// Horner's rule; the highest power comes first.
template <class V>
V polynomial(V x, float first, auto... rest) {
  V sum = first;
  ((sum = mul_add(sum, x, V(rest))), ...);
  return sum;
}

/// Adding it rounds a small number to a whole one, which then stands in the low bits of the sum.
inline constexpr float kRounder = 0x1.8p23F;

/// 2^x for x in [-127, 127], within 3 ulp; zero at the low end.
template <class V>
V exp2_in_range(V x) {
  const V biased = x + V(kRounder + 127);
  const V fraction = x - (biased - V(kRounder + 127));
  return low_bits_as_exponent(biased) * polynomial(fraction, 0.00132647273F, 0.00967151299F,
                                                   0.0555073358F, 0.240222424F, 0.693147004F, 1.F);
}

/// Within 3 ulp; zero below -87. With x = n ln 2 + r, it is 2^(n - 1) * 2 e^r: halving the power
/// keeps it finite up to the largest result.
template <class V>
V exp(V x) {
  x = smaller(V(88.8F), larger(V(-87.4F), x));
  const V biased = mul_add(x, V(1.44269502F), V(kRounder + 126));
  const V n = biased - V(kRounder + 126);
  const V r = mul_add(n, V(1.90465421e-9F), mul_add(n, V(-0.693147182F), x));
  return low_bits_as_exponent(biased) *
         polynomial(r, 0.0165804587F, 0.0837967768F, 0.333352804F, 0.999982893F, 1.9999994F, 2.F);
}

/// Within 3 ulp. With x = 2^n m and m near 1, ln m = 2 atanh((m - 1) / (m + 1)).
template <class V>
V log(V x) {
  const V whole = significand(x);
  const auto halve = V(1.41421354F) < whole;
  const V m = select(halve, whole * V(0.5F), whole);
  const V n = exponent_field(x) - select(halve, V(126.F), V(127.F));
  const V s = (m - V(1.F)) / (m + V(1.F));
  const V ln_m = s * polynomial(s * s, 0.298721522F, 0.399775267F, 0.666667759F, 2.F);
  const V finite = select(x < V(kInfinity), mul_add(n, V(0.693147182F), ln_m), x);
  return select(V(0.F) < x, finite, select(x == V(0.F), V(-kInfinity), V(kNaN)));
}

/// Within 3 ulp.
template <class V>
V tanh(V x) {
  const V size = abs(x);
  const V square = x * x;
  const V near = mul_add(size * square,
                         polynomial(square, -0.00571704516F, 0.020650588F, -0.0537434965F,
                                    0.133314908F, -0.333332837F),
                         size);
  const V far = V(1.F) - V(2.F) / (math::exp(size + size) + V(1.F));
  return copysign(select(size < V(0.625F), near, far), x);
}

/// Within 3 ulp. Beyond 1, the polynomial gives log2(1 - erf x).
template <class V>
V erf(V x) {
  const V size = smaller(V(4.F), abs(x));
  const V near = mul_add(size,
                         polynomial(x * x, 7.88912294e-5F, -0.000802084222F, 0.00518953567F,
                                    -0.0268544443F, 0.112836003F, -0.37612626F, 0.128379166F),
                         size);
  const V far = V(1.F) - exp2_in_range(polynomial(size, 0.000217384586F, -0.00375031587F,
                                                  0.029514771F, -0.144640461F, -0.925318658F,
                                                  -1.62327504F, -0.00116438791F));
  return copysign(select(size < V(1.F), near, far), x);
}

/// x Phi(x) = max(x, 0) - |x| Phi(-|x|), within 4e-7 * max(1, x). The polynomial gives
/// log2 Phi(-t); by t = 14 the tail is below 1e-35.
template <class V>
V gelu(V x) {
  const V t = smaller(V(14.F), abs(x));
  const V tail = exp2_in_range(polynomial(t, 2.84992766e-5F, -0.000720580516F, 0.00789801311F,
                                          -0.0531038083F, -0.459009856F, -1.15112579F, -1.F));
  return larger(V(0.F), x) - t * tail;
}

/// Beyond this, three floats do not hold enough of pi.
inline constexpr float kLargeAngle = 1e6F;

/// sin(x - (n + shift) pi) * (-1)^n, for a whole n that brings the angle within about pi / 2.
template <class V>
V sine_about(V x, V n, float shift) {
  const V turns = n + V(shift);
  V r = mul_add(turns, V(-3.14159274F), x);
  r = mul_add(turns, V(8.74227766e-8F), r);
  r = mul_add(turns, V(3.43024902e-15F), r);
  r = select(rint(n * V(0.5F)) == n * V(0.5F), r, -r);
  return r * polynomial(r * r, -2.37187585e-08F, 2.75152047e-06F, -0.000198406589F, 0.00833332911F,
                        -0.166666672F, 1.F);
}

/// Within 3 ulp.
template <class V>
V sin(V x) {
  const V usual = select(x == V(0.F), x, sine_about(x, rint(x * V(0.318309873F)), 0));
  return with_exceptions(usual, V(kLargeAngle) < abs(x), series::sin, x);
}

/// Within 3 ulp.
template <class V>
V cos(V x) {
  const V usual = sine_about(x, rint(mul_add(x, V(0.318309873F), V(0.5F))), -0.5F);
  return with_exceptions(usual, V(kLargeAngle) < abs(x), series::cos, x);
}

}  // namespace bitmill::math

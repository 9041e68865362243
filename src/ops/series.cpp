#include "ops/series.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace bitmill::series {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
/// ln 2 is the first, which has few enough bits for exact multiples, plus the second.
constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;

/// e^r - 1 for small r, by Taylor's series.
double small_expm1(double r) {
  double sum = 1;
  for (int k = 16; k > 1; --k) sum = 1 + sum * r / k;
  return sum * r;
}

/// s + s^3 / 3 + s^5 / 5 + ... for small s: atanh s, or with alternating signs atan s.
double odd_series(double s, double sign) {
  double sum = 0;
  for (int k = 25; k > 0; k -= 2) sum = sum * sign * s * s + 1.0 / k;
  return s * sum;
}

double log1p(double x) { return std::abs(x) < 0.25 ? 2 * odd_series(x / (2 + x), 1) : log(1 + x); }

/// sin(x + quarters * pi / 2).
double shifted_sin(double x, int quarters) {
  constexpr double kLostFromHalfPi = 6.123233995736766e-17;
  int turns = 0;
  const double rest = std::remquo(x, pi / 2, &turns);  // Exact.
  const double r = rest - (x - rest) / (pi / 2) * kLostFromHalfPi;
  quarters += turns;
  const bool is_cos = (quarters & 1) != 0;
  double sum = 1;
  for (int k = is_cos ? 18 : 19; k > 1; k -= 2) sum = 1 - sum * r * r / (k * (k - 1));
  return ((quarters & 2) != 0 ? -sum : sum) * (is_cos ? 1 : r);
}

}  // namespace

double exp(double x) {
  if (std::isnan(x)) return x;
  x = std::clamp(x, -800.0, 800.0);
  const double n = std::rint(x / ln2);
  return std::ldexp(1 + small_expm1(x - n * kLn2High - n * kLn2Low), static_cast<int>(n));
}

double expm1(double x) { return std::abs(x) < 0.5 ? small_expm1(x) : exp(x) - 1; }

// With x = 2^n m and m near 1, ln m = 2 atanh((m - 1) / (m + 1)).
double log(double x) {
  if (!std::isnormal(x) || x < 0) return std::log(x);  // Infinite or NaN, which C defines exactly.
  int n = 0;
  double m = std::frexp(x, &n);
  if (m < 0.75) {
    m *= 2;
    --n;
  }
  return n * ln2 + 2 * odd_series((m - 1) / (m + 1), 1);
}

double pow(double base, double exponent) {
  // At zero, infinity and NaN, C defines the result exactly.
  if (!std::isnormal(base) || !std::isfinite(exponent)) return std::pow(base, exponent);
  const bool whole = exponent == std::floor(exponent);
  if (whole && std::abs(exponent) <= 64) {  // By squaring, which is exact on small integers.
    double power = 1;
    for (auto n = static_cast<int>(std::abs(exponent)); n > 0; n /= 2, base *= base) {
      if (n % 2 == 1) power *= base;
    }
    return exponent < 0 ? 1 / power : power;
  }
  if (base < 0 && !whole) return kNaN;
  const double size = exp(exponent * log(std::abs(base)));
  return base < 0 && std::fmod(exponent, 2) != 0 ? -size : size;
}

// 2 / sqrt(pi) e^(-x^2) (x + 2 x^3 / 3 + 4 x^5 / 15 + ...), whose terms never cancel.
double erf(double x) {
  if (std::abs(x) > 6) return std::copysign(1, x);
  double sum = 1;
  for (int k = 241; k > 1; k -= 2) sum = 1 + sum * 2 * x * x / k;
  return 2 * std::numbers::inv_sqrtpi * exp(-x * x) * x * sum;
}

double sin(double x) { return shifted_sin(x, 0); }
double cos(double x) { return shifted_sin(x, 1); }
double tan(double x) { return sin(x) / cos(x); }

double atan(double x) {
  if (std::abs(x) > 1) return std::copysign(pi / 2, x) - atan(1 / x);
  for (int halving = 0; halving < 2; ++halving) x /= 1 + std::sqrt(1 + x * x);
  return 4 * odd_series(x, -1);
}

double asin(double x) { return atan(x / std::sqrt((1 - x) * (1 + x))); }
double acos(double x) { return 2 * atan(std::sqrt((1 - x) / (1 + x))); }

double sinh(double x) { return (expm1(x) - expm1(-x)) / 2; }
double cosh(double x) { return (exp(x) + exp(-x)) / 2; }

double tanh(double x) {
  const double t = expm1(-2 * std::abs(x));
  return std::copysign(t / (t + 2), x);
}

double asinh(double x) {
  const double a = std::abs(x);
  return std::copysign(a > 1e8 ? log(a) + ln2 : log1p(a + a * a / (1 + std::sqrt(1 + a * a))), x);
}

double acosh(double x) {
  if (x < 1) return kNaN;
  return x > 1e8 ? log(x) + ln2 : log1p(x - 1 + std::sqrt((x - 1) * (x + 1)));
}

double atanh(double x) { return (log1p(x) - log1p(-x)) / 2; }

}  // namespace bitmill::series

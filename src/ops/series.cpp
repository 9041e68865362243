#include "ops/series.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace bitmill::series {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

/// e^x, by Taylor's series after taking out a power of two.
double exp(double x) {
  x = std::clamp(x, -800.0, 800.0);
  const double n = std::rint(x / ln2);
  const double r = x - n * ln2;
  double sum = 1;
  for (int k = 14; k > 0; --k) sum = 1 + sum * r / k;
  return std::ldexp(sum, static_cast<int>(n));
}

/// ln x for finite x > 0. With x = 2^n m, ln m = 2 (s + s^3 / 3 + ...) for s = (m - 1) / (m + 1).
double log(double x) {
  const int n = std::ilogb(x / 3) + 2;
  const double m = std::ldexp(x, -n);
  const double s = (m - 1) / (m + 1);
  double sum = 0;
  for (int k = 23; k > 0; k -= 2) sum = sum * s * s + 1.0 / k;
  return n * ln2 + 2 * s * sum;
}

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
  if (base < 0 && !whole) return std::numeric_limits<double>::quiet_NaN();
  const double size = exp(exponent * log(std::abs(base)));
  return base < 0 && std::fmod(exponent, 2) != 0 ? -size : size;
}

double sin(double x) { return shifted_sin(x, 0); }
double cos(double x) { return shifted_sin(x, 1); }

}  // namespace bitmill::series

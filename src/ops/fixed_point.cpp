#include "ops/fixed_point.h"

#include <bit>
#include <cmath>

#include "ops/notation.h"

namespace bitmill {
namespace {

// Numbers are 32-bit, but held in 64. "Qn" has n bits before the point and 31 - n after it.
constexpr Index kOne = Index{1} << 31;

Index fixed(double real, int whole_bits) {
  return std::llround(real * static_cast<double>(kOne >> whole_bits));
}
Index saturated(Index x) { return std::clamp(x, -kOne, kOne - 1); }

/// Qm times Qn gives Q(m + n).
Index times(Index a, Index b) { return saturated((a * b + kOne / 2) >> 31); }

Index shifted_down(Index x, int bits) {
  return bits == 0 ? x : (x + (Index{1} << (bits - 1)) - (x < 0 ? 1 : 0)) >> bits;
}

struct Multiplier {
  Multiplier(Index mantissa, int exponent) : mantissa(mantissa), exponent(exponent) {}
  explicit Multiplier(double factor) {
    require(factor >= 0 && factor < 0x1p31, "the scale factor {} is out of range", factor);
    mantissa = fixed(std::frexp(factor, &exponent), 0);
    if (mantissa == kOne) {
      mantissa /= 2;
      ++exponent;
    }
    if (exponent < -31) mantissa = exponent = 0;
  }

  Index mantissa = 0;
  int exponent = 0;
};

/// e^x in Q0, for x <= 0 in Q5. A Taylor polynomial about -1/8 covers what is left over from whole
/// quarters, and each bit of their number multiplies that by a constant.
Index exp_of_negative(Index x) {
  if (x == 0) return kOne - 1;
  const Index quarter = fixed(0.25, 5);
  const Index rest = (x & (quarter - 1)) - quarter;
  const Index d = rest * 32 + fixed(0.125, 0);
  const Index d2 = times(d, d);
  const Index higher =
      shifted_down(times(shifted_down(times(d2, d2), 2) + times(d2, d), fixed(1.0 / 3, 0)) + d2, 1);
  static const Index kCentre = fixed(series::exp(-0.125), 0);
  static const auto kFactors = [] {
    std::array<Index, 7> factors{};
    for (int bit = 0; Index & factor : factors) {
      factor = fixed(series::exp(-std::ldexp(0.25, bit++)), 0);
    }
    return factors;
  }();
  Index result = kCentre + times(kCentre, d + higher);
  for (std::size_t bit = 0; bit < kFactors.size(); ++bit) {
    if (((rest - x) & quarter << bit) != 0) result = times(result, kFactors[bit]);
  }
  return result;
}

/// 1 / (1 + x) in Q0, for x in [0, 1) in Q0, by three steps of Newton's method in Q2.
Index reciprocal_of_one_plus(Index x) {
  const Index half = (x + kOne) / 2;
  Index guess = fixed(48.0 / 17, 2) + times(half, fixed(-32.0 / 17, 2));
  for (int step = 0; step < 3; ++step) {
    guess += saturated(4 * times(guess, fixed(1, 2) - times(half, guess)));
  }
  return saturated(2 * guess);
}

/// One number, or else a list.
Value words(Value beside, const std::vector<std::int32_t>& numbers) {
  return beside.graph().constant(
      Tensor::of(numbers.size() == 1 ? Shape() : Shape{std::ssize(numbers)}, numbers));
}

Value rescale(Value x, const std::vector<Multiplier>& multipliers) {
  std::vector<std::int32_t> mantissas;
  std::vector<std::int32_t> raises;
  std::vector<std::int32_t> shifts;
  for (const Multiplier& multiplier : multipliers) {
    mantissas.push_back(static_cast<std::int32_t>(multiplier.mantissa));
    raises.push_back(1 << std::max(multiplier.exponent, 0));
    shifts.push_back(std::max(-multiplier.exponent, 0));
  }
  if (std::ranges::max(raises) > 1) x = x * words(x, raises);
  x = function_of<fn::MultiplyHigh>(x, words(x, mantissas));
  return std::ranges::max(shifts) > 0 ? function_of<fn::RoundingShift>(x, words(x, shifts)) : x;
}

}  // namespace

Value rescale(Value x, const std::vector<double>& factors) {
  return rescale(x, std::vector<Multiplier>(factors.begin(), factors.end()));
}

Value rescale_once(Value x, const std::vector<double>& factors) {
  std::vector<std::int32_t> lows;
  std::vector<std::int32_t> highs;
  for (const double factor : factors) {
    const auto [low, high] = std::bit_cast<std::array<std::int32_t, 2>>(factor);
    lows.push_back(low);
    highs.push_back(high);
  }
  return function_of<fn::MultiplyByFloat64>(x, words(x, lows), words(x, highs));
}

Value FixedPointMean::expand(Value sums, Value x) const {
  const Index count = std::max<Index>(x.size() / std::max<Index>(sums.size(), 1), 1);
  const Multiplier whole(factor);
  const int shift = std::min<int>(
      {static_cast<int>(std::bit_width<std::uint64_t>(count)) - 1, 32, 31 + whole.exponent});
  return rescale(
      sums, std::vector{Multiplier((whole.mantissa << shift) / count, whole.exponent - shift)});
}

Index fixed_point_hard_swish(Index x, float from, float to) {
  const auto clamped = [](Index y) { return std::clamp<Index>(y, -32768, 32767); };
  const auto scaled = [&](Index y, const Multiplier& m) {
    return clamped((y * clamped((m.mantissa + 32768) >> 16) + 16384) >> 15);
  };
  const Multiplier to_result(from / 128 / to);
  const Multiplier to_ramp(from / 128 / (3.F / 32768));
  require(to_result.exponent <= 0, "the result's scale {} is too small", to);
  Index ramp = scaled(clamped(x * 128 << std::max(to_ramp.exponent - 1, 0)), to_ramp);
  ramp = to_ramp.exponent > 0 ? clamped(2 * ramp) : shifted_down(ramp, -to_ramp.exponent);
  return shifted_down((ramp + 32768) / 2 * scaled(x * 128, to_result) / 32768, -to_result.exponent);
}

TensorType FixedPointSoftmax::infer(Value x) const {
  require_rank(x, 1);
  if (!(factor >= 0x1p-26)) unsupported("the scale {} is not supported", factor);
  return x.type();
}

void FixedPointSoftmax::evaluate(const Tensor& x, const Tensor& y) const {
  const Multiplier to_q5(std::min(std::ldexp(factor, 26), static_cast<double>(kOne - 1)));
  const Index farthest = fixed(31, 5) >> to_q5.exponent;  // Anything further below the top is zero.
  const Index length = x.shape().back();
  std::vector<Index> powers(length);
  for (Index first = 0; first < x.size(); first += length) {
    const std::span row = x.values<std::int32_t>().subspan(first, length);
    const Index top = std::ranges::max(row);
    Index sum = 0;  // In Q12.
    for (Index i = 0; i < length; ++i) {
      powers[i] = top - row[i] > farthest
                      ? 0
                      : exp_of_negative(times((row[i] - top) << to_q5.exponent, to_q5.mantissa));
      sum += shifted_down(powers[i], 12);
    }
    const int width = std::bit_width(static_cast<std::uint64_t>(sum));
    const Index reciprocal = reciprocal_of_one_plus(((sum << 32) >> width) - kOne);
    std::ranges::transform(powers, y.data<std::int32_t>() + first, [&](Index power) {
      return static_cast<std::int32_t>(
          std::min<Index>(shifted_down(times(reciprocal, power), width + 3), 255));
    });
  }
}

}  // namespace bitmill

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numbers>
#include <random>
#include <vector>

#include "bitmill/dtype.h"
#include "core/float_mode.h"
#include "cpu/kernels.h"

namespace bitmill {
namespace {

/// Floats of every sign and size, infinities and NaNs too.
std::vector<float> spread_of_floats() {
  std::vector<float> floats{0.F, -0.F, math::kInfinity, -math::kInfinity};
  for (std::uint64_t bits = 0; bits < std::uint64_t{1} << 32; bits += 4099) {
    floats.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  return floats;
}

/// The largest error of `function` over the floats in [low, high], in units of `unit(x, exact)`.
double worst_error(auto function, auto exact, float low, float high, auto unit) {
  double worst = 0;
  for (const float x : spread_of_floats()) {
    if (!std::isnormal(x) || x < low || x > high) continue;
    const double wanted = exact(static_cast<double>(x));
    const double error = std::abs(function(x) - wanted) / unit(x, wanted);
    worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
  }
  return worst;
}

double ulp(float /*x*/, double exact) {
  return std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
}

TEST(Math, FunctionsKeepTheirStatedErrors) {
  constexpr float kAll = math::kInfinity;
  EXPECT_LE(worst_error(
                math::exp<float>, [](double x) { return std::exp(x); }, -86.9F, 88.7F, ulp),
            3);
  EXPECT_LE(worst_error(
                math::exp2_in_range<float>, [](double x) { return std::exp2(x); }, -125, 127, ulp),
            3);
  EXPECT_LE(worst_error(
                math::log<float>, [](double x) { return std::log(x); }, 0, kAll, ulp),
            3);
  EXPECT_LE(worst_error(
                math::tanh<float>, [](double x) { return std::tanh(x); }, -kAll, kAll, ulp),
            3);
  EXPECT_LE(worst_error(
                math::erf<float>, [](double x) { return std::erf(x); }, -kAll, kAll, ulp),
            3);
  EXPECT_LE(worst_error(
                math::sin<float>, [](double x) { return std::sin(x); }, -1e12F, 1e12F, ulp),
            3);
  EXPECT_LE(worst_error(
                math::cos<float>, [](double x) { return std::cos(x); }, -1e12F, 1e12F, ulp),
            3);
  const auto gelu = [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; };
  const auto scale = [](float x, double /*exact*/) { return std::max(x, 1.F); };
  EXPECT_LE(worst_error(math::gelu<float>, gelu, -kAll, kAll, scale), 4e-7);
}

TEST(Math, MulAddRoundsOnce) {
  // The exact result lies just below the midpoint of two floats; in double it is the midpoint.
  EXPECT_EQ(math::mul_add(0x1.000002p-12F, 0x1.fffffcp-13F, 0x1.000002p0F), 0x1.000002p0F);
  std::mt19937 random(1);
  std::normal_distribution<float> noise;
  for (int i = 0; i < 1'000'000; ++i) {
    const float a = noise(random);
    const float b = noise(random);
    const float c = noise(random);
    ASSERT_EQ(math::mul_add(a, b, c), std::fma(a, b, c));
  }
}

TEST(Math, SeriesMatchTheCLibrary) {
  std::mt19937 random(2);
  std::uniform_real_distribution<double> unit(-1, 1);
  for (int i = 0; i < 100'000; ++i) {
    const double x = unit(random) * std::pow(10, 6 * unit(random));
    const double y = i % 4 == 0 ? std::round(9 * unit(random)) : 9 * unit(random);
    ASSERT_NEAR(series::erf(x), std::erf(x), 1e-14);
    ASSERT_NEAR(series::sin(x), std::sin(x), 1e-15);
    ASSERT_NEAR(series::cos(x), std::cos(x), 1e-15);
    const double small = std::fmod(x, 1);
    const double large = 1 + std::abs(x);
    for (const double ratio :
         {series::exp(y) / std::exp(y), series::expm1(small) / std::expm1(small),
          series::log(large) / std::log(large), series::atan(x) / std::atan(x),
          series::asin(small) / std::asin(small), series::acos(small) / std::acos(small),
          series::sinh(small) / std::sinh(small), series::cosh(y) / std::cosh(y),
          series::tanh(x) / std::tanh(x), series::asinh(x) / std::asinh(x),
          series::acosh(large) / std::acosh(large), series::atanh(small) / std::atanh(small)}) {
      ASSERT_NEAR(ratio, 1, 1e-14) << x << ", " << y;
    }
    ASSERT_NEAR(series::pow(std::abs(x), y) / std::pow(std::abs(x), y), 1, 1e-13);
  }
  EXPECT_EQ(series::pow(-2, 3), -8);
  EXPECT_TRUE(std::isnan(series::pow(-2, 0.5)));
}

template <class F>
void expect_kernels_equal_the_definition(const std::vector<float>& floats) {
  const auto count = std::ssize(floats) - 2;
  std::array<cpu::Operand, F::arity> operands;
  for (int i = 0; i < F::arity; ++i) operands[i] = {floats.data() + i};
  std::vector<float> results(count);
  for (const cpu::Kernels& kernels : cpu::runnable_kernels()) {
    kernels.apply<F>({results.data(), 0, 1, count}, operands);
    for (Index i = 0; i < count; ++i) {
      const float wanted =
          std::apply([&](auto... operand) { return F::apply(operand.data[i]...); }, operands);
      if (std::isnan(wanted) && std::isnan(results[i])) continue;
      ASSERT_EQ(std::bit_cast<std::uint32_t>(results[i]), std::bit_cast<std::uint32_t>(wanted))
          << F::name << " of " << floats[i] << ", " << floats[i + 1] << " on " << kernels.isa;
    }
  }
}

TEST(Math, EveryKernelGivesTheBitsOfItsDefinition) {
  std::vector<float> floats = spread_of_floats();
  std::shuffle(floats.begin() + 4, floats.end(), std::mt19937(3));
  floats.resize(100'001);
  const FloatMode float_mode;
  [&]<class... F>(fn::List<F...>) {
    (expect_kernels_equal_the_definition<F>(floats), ...);
  }(fn::Vectorised{});
}

TEST(Half, EveryValueSurvivesAndTiesGoToEven) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    Half half;
    Half next;
    half.bits = bits;
    next.bits = bits + 1;
    const double value = static_cast<float>(half);
    ASSERT_EQ(Half(-value).bits, bits | 0x8000);
    const double above = bits == 0x7BFF ? 65536 : static_cast<float>(next);
    ASSERT_EQ(Half((value + above) / 2).bits, bits + bits % 2);
  }
  EXPECT_EQ(Half(1).bits, 0x3C00);
  EXPECT_EQ(Half(0x1p-24).bits, 1);
}

}  // namespace
}  // namespace bitmill

#include "quantize/fixed.h"

#include <bit>

#include "ops/reduction.h"

namespace bitmill {
namespace {

constexpr Index kMost = Index{1} << 29;

PerChannel rounded(const PerChannel& x) {
  return PerChannel::of([](double y) { return std::clamp<double>(std::rint(y), -kMost, kMost); },
                        x);
}

}  // namespace

PerChannel::PerChannel(std::vector<double> all) : numbers(std::move(all)) {
  if (std::ranges::count(numbers, numbers[0]) == std::ssize(numbers)) numbers.resize(1);
}

double PerChannel::largest_size() const {
  const auto [low, high] = std::ranges::minmax(numbers);
  return std::max(-low, high);
}

Grid Grid::covering(double low, double high) {
  const double step = step_for(std::max(high, 0.0) - std::min(low, 0.0), 0) / 255;
  return {step, static_cast<int>(std::rint(-std::min(low, 0.0) / step))};
}

double step_for(double size, int bits) { return std::ldexp(size < 1e-30 ? 1 : size, -bits); }

Value FixedArithmetic::constant(const PerChannel& numbers, DType dtype) const {
  const Shape shape = numbers.size() == 1 ? Shape() : Shape{static_cast<Index>(numbers.size())};
  return graph_.constant(convert(Tensor::of(shape, numbers.numbers), dtype));
}

Value FixedArithmetic::within(Value x, Index size) {
  return bounds(x).size() <= size ? x : clamp(x, -size, size);
}

/// A factor that is whole or large is rounded. Any other is 2^k times a fraction of 31 bits.
Value FixedArithmetic::times(Value x, const PerChannel& factor) {
  if (std::ranges::all_of(factor.numbers, [](double y) {
        return std::abs(y - std::rint(y)) <= std::abs(y) * 0x1p-14;
      })) {
    const PerChannel whole = rounded(factor);
    return whole.is(1)
               ? x
               : within(x, kMost / std::max<Index>(static_cast<Index>(whole.largest_size()), 1)) *
                     constant(whole);
  }
  const int k = std::clamp(std::ilogb(factor.largest_size()) + 1, 0, 24);
  const PerChannel fraction =
      PerChannel::of([&](double y) { return std::rint(std::ldexp(y, 31 - k)); }, factor);
  if (k > 0) x = within(x, kMost >> k) * (1 << k);
  return function_of<fn::MultiplyHigh>(x, constant(fraction));
}

// The offset is added in the old steps as far as it can be, and the rest of it in the new ones.
Value FixedArithmetic::in_steps(const Fixed& x, const PerChannel& step) {
  const PerChannel early = PerChannel::of(
      [](double y) { return std::abs(y) < kMost ? std::rint(y) : 0; }, x.offset / x.scale);
  const PerChannel late = rounded((x.offset + early * x.scale * -1) / step);
  Value y = early.is(0) ? x.whole : within(x.whole, 2 * kMost) + constant(early);
  y = times(y, x.scale / step);
  if (!late.is(0)) y = within(y, kMost) + constant(late);
  y = within(y, 2 * kMost - 1);
  if (std::isfinite(x.low)) y = maximum(y, constant(rounded(x.low / step)));
  return std::isfinite(x.high) ? minimum(y, constant(rounded(x.high / step))) : y;
}

Fixed FixedArithmetic::plain(const Fixed& x, double size, int bits) {
  const double step = step_for(size, bits);
  return x.is_plain() && x.scale[0] >= step ? x : Fixed{in_steps(x, step), step};
}

Value FixedArithmetic::to_codes(const Fixed& x, const Grid& grid) {
  return to_code(in_steps(x, grid.step), grid.zero);
}

Value FixedArithmetic::to_real(const Fixed& x) {
  Value y = convert(x.whole, DType::f32) * constant(x.scale, DType::f32);
  if (!x.offset.is(0)) y = y + constant(x.offset, DType::f32);
  return x.is_clamped() ? clamp(y, x.low, x.high) : y;
}

// One that is plain already needs no more than a power of two.
double FixedArithmetic::common_step(std::span<const Fixed> all, double size) {
  const double coarsest = step_for(size, 13);
  std::optional<double> step;
  for (const Fixed& x : all) {
    if (x.scale.size() == 1 && x.scale[0] >= step_for(size, 21)) {
      step = std::min(x.scale[0], step.value_or(HUGE_VAL));
    }
  }
  if (!step) return step_for(size, 15);
  while (*step > coarsest) *step /= 2;
  return *step;
}

// Where int32 would not hold the sum, the high bits and the low ones each have their own.
Value FixedArithmetic::wide_sum(Value x) {
  const Index count = x.shape().back();
  const auto sum = [&](Value terms) { return reduce(Reducer::sum, terms, {-1}); };
  if (bounds(x).size() * count < 4 * kMost) return convert(sum(x), DType::i64);
  const Index unit = static_cast<Index>(std::bit_ceil<std::uint64_t>(2 * count));
  if (unit * count >= 4 * kMost) return sum(convert(x, DType::i64));
  return wide_sum(shift_right(x, std::countr_zero<std::uint64_t>(unit))) * unit +
         wide_sum(function_of<fn::BitwiseAnd>(x, unit - 1));
}

}  // namespace bitmill

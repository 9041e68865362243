// Real tensors as int32 and constant factors. Every result is built so that range analysis can
// prove it free of overflow: where it could not, the operand saturates first.
#pragma once

#include <vector>

#include "ops/notation.h"
#include "ops/ranges.h"

namespace bitmill {

/// One number, or one for each index of the last axis.
struct PerChannel {
  PerChannel(double number) : numbers{number} {}  // NOLINT(google-explicit-constructor)
  explicit PerChannel(std::vector<double> all);

  std::size_t size() const { return numbers.size(); }
  double operator[](std::size_t channel) const { return numbers[size() == 1 ? 0 : channel]; }
  bool is(double number) const { return size() == 1 && numbers[0] == number; }
  double largest_size() const;

  /// Applies `function` channel by channel.
  static PerChannel of(auto&& function, const auto&... operands) {
    std::vector<double> results(std::max({operands.size()...}));
    for (std::size_t c = 0; c < results.size(); ++c) results[c] = function(operands[c]...);
    return PerChannel(std::move(results));
  }

  std::vector<double> numbers;
};

inline PerChannel operator+(const PerChannel& a, const PerChannel& b) {
  return PerChannel::of(std::plus(), a, b);
}
inline PerChannel operator*(const PerChannel& a, const PerChannel& b) {
  return PerChannel::of(std::multiplies(), a, b);
}
inline PerChannel operator/(const PerChannel& a, const PerChannel& b) {
  return PerChannel::of(std::divides(), a, b);
}

/// clamp(whole * scale + offset, low, high). All but `whole` wait for the next rescaling.
struct Fixed {
  Value whole;
  PerChannel scale = 1;
  PerChannel offset = 0;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;

  bool is_clamped() const { return std::isfinite(low) || std::isfinite(high); }
  /// Whether it is `whole` times one positive number.
  bool is_plain() const {
    return scale.size() == 1 && scale[0] > 0 && offset.is(0) && !is_clamped();
  }
};

/// The real numbers (code - zero) * step.
struct Grid {
  PerChannel step;
  int zero = 0;

  static Grid covering(double low, double high);
};

/// The step of which `size` is 2^bits.
double step_for(double size, int bits);

class FixedArithmetic {
 public:
  explicit FixedArithmetic(Graph& graph) : graph_(graph), ranges_(graph) {}

  Bounds bounds(Value x) { return ranges_.of(x); }
  /// Saturates it, unless it cannot be larger.
  Value within(Value x, Index size);

  /// The nearest whole numbers of steps, up to 2^30 of them.
  Value in_steps(const Fixed& x, const PerChannel& step);
  /// Plain, with `size` at 2^bits unless it is plain already, and no finer than that.
  Fixed plain(const Fixed& x, double size, int bits);
  Value to_codes(const Fixed& x, const Grid& grid);
  Value to_real(const Fixed& x);

  /// A step in which to add or compare values of about `size`.
  static double common_step(std::span<const Fixed> all, double size);

  /// Along the last axis, as int64.
  Value wide_sum(Value x);

  Value constant(const PerChannel& numbers, DType dtype = DType::i32) const;

 private:
  Value times(Value x, const PerChannel& factor);

  Graph& graph_;
  Ranges ranges_;
};

inline Fixed from_codes(Value codes, const Grid& grid) {
  return {convert(codes, DType::i32) - grid.zero, grid.step};
}

}  // namespace bitmill

#include "quantize/fixed_functions.h"

#include "ops/codes.h"
#include "ops/indexing.h"
#include "ops/product.h"
#include "ops/reduction.h"

namespace bitmill {
namespace {

constexpr auto multiply_high = function_of<fn::MultiplyHigh>;

/// first, first + step, ... as a constant.
Value points(Graph& graph, Index count, double first, double step) {
  std::vector<float> all;
  for (Index i = 0; i < count; ++i) {
    all.push_back(static_cast<float>(first + static_cast<double>(i) * step));
  }
  return graph.constant(Tensor::of({count}, all));
}

/// How far each score lies below the best of its row.
Fixed shortfalls(const Fixed& scores) {
  return {reduce(Reducer::max, scores.whole, {-1}) - scores.whole, scores.scale};
}

}  // namespace

Fixed tabulated(FixedArithmetic& math, const Fixed& x, const RealFunction& function, double low,
                double high, double result_size) {
  constexpr Index kLast = 4095;
  constexpr double kTop = 32767;
  Graph& graph = x.whole.graph();
  const double step = step_for(high - low, 0) / kLast;
  const double scale = step_for(result_size, 0) / kTop;
  const Value steps = function_of<fn::Round>(function(points(graph, kLast + 1, low, step)) / scale);
  const Value table =
      graph.constant(convert(clamp(steps, -kTop, kTop), DType::i32).constant()->load());
  const Value index =
      math.in_steps({x.whole, x.scale, x.offset + -low, x.low - low, x.high - low}, step);
  return {make(Gather{}, {table, clamp(index, 0, kLast)}), scale};
}

Fixed gated(FixedArithmetic& math, const Fixed& x, const RealFunction& function, double reach) {
  constexpr int kFinerBits = 6;
  const double bin = reach / 128;
  const Value middles = points(x.whole.graph(), 256, -127.5 * bin, bin);
  const Lookup gate = Lookup::of(to_code(function(middles) / middles * 255, 0));
  const double step = std::ldexp(bin, -kFinerBits);
  const Value fine = math.within(math.in_steps(x, step), 1 << 22);
  return {convert(make(gate, {to_code(shift_right(fine, kFinerBits), 128)}), DType::i32) * fine,
          step / 255};
}

// With n terms whose sum is s, and whose squares sum to t: y = (n x - s) / sqrt(n t - s^2 + n^2 e).
// Both sides are taken g times, which keeps the root large enough to divide by.
Fixed normalized(FixedArithmetic& math, const Fixed& x, const Normalize& op, double size) {
  constexpr int kFractionBits = 12;
  const Index n = x.whole.shape().back();
  const Index g = std::max<Index>((1 << 14) / n, 1);
  const int bits = std::min(14, 28 - std::ilogb(n * g));
  const double step = step_for(size, bits);
  const Value q = math.within(math.in_steps(x, step), (2 << bits) - 1);
  const Value s = op.centre ? math.wide_sum(q) * g : convert(literal(q, 0), DType::i64);
  const double floor =
      std::min(op.epsilon / step / step * static_cast<double>(n * g * n * g), 0x1p60);
  const Value root =
      function_of<fn::WholeRoot>(math.wide_sum(q * q) * (n * g * g) - s * s + std::rint(floor));
  const Value factor = (Index{1} << (31 + kFractionBits)) / maximum(root, (1 << kFractionBits) + 1);
  return {multiply_high(q * (n * g) - convert(s, DType::i32), convert(factor, DType::i32)),
          std::ldexp(1, -kFractionBits)};
}

Fixed softmax(FixedArithmetic& math, const Fixed& x, double size) {
  constexpr double kReach = 11.1;  // e^-11.1 is half a step.
  const double step = std::min(step_for(size, 20), 0x1p-10);
  const Fixed scores{math.within(math.in_steps(x, step), 1 << 29), step};
  const Value weights =
      tabulated(
          math, shortfalls(scores), [](Value y) { return exponential(-y); }, 0, kReach, 1)
          .whole;
  const Value factor = (Index{1} << 45) / maximum(math.wide_sum(weights), 32767);
  return {multiply_high(weights * 256, convert(factor, DType::i32)), 0x1p-22};
}

// The weights are bytes, with 255 for the best score, so both products are of codes. Their sum
// divides the result.
Fixed attended(FixedArithmetic& math, const Fixed& scores, Value values, const Grid& grid) {
  constexpr double kStep = 6.25 / 255;  // e^-6.25 is half a step.
  const Lookup table =
      Lookup::of(to_code(exponential(points(values.graph(), 256, 0, -kStep)) * 255, 0));
  const Value weights =
      convert(make(table, {math.to_codes(shortfalls(scores), {kStep})}), DType::i32);
  const Value factor = (Index{1} << 38) / maximum(math.wide_sum(weights), 255);
  const Value sums = make(MatMul{}, {weights, from_codes(values, grid).whole});
  return {multiply_high(sums, convert(factor, DType::i32)), grid.step / 128};
}

}  // namespace bitmill

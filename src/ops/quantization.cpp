#include "ops/quantization.h"

#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/notation.h"

namespace bitmill {

Value SpreadOver::expand(Value parameter, Value x) const {
  if (parameter.size() == 1) return reshape(parameter, {});
  if (block > 0) {
    const Value indices = positions(x, axis);
    return make(Gather{axis}, {parameter, reshape(indices / block, {indices.size()})});
  }
  if (parameter.rank() > 1) return parameter;
  return reshape(parameter,
                 Shape::filled(x.rank(), 1).with(resolve_axis(axis, x.rank()), parameter.size()));
}

Value RoundToGrid::expand(Value x, Value zero_point) const {
  require(!is_float(zero_point.dtype()), "cannot quantize to {}", zero_point.dtype());
  const Value steps = convert(function_of<fn::Round>(x), DType::f32);
  return convert(steps + convert(zero_point, DType::f32), zero_point.dtype());
}

Value FakeQuantize::expand(Value x, Value low, Value high, Value new_low, Value new_high) const {
  require(levels > 1, "there must be two levels or more, not {}", levels);
  const Value range = high - low;
  const Value level = function_of<fn::Round>(clamp((x - low) / range, 0, 1) * (levels - 1));
  const Value y = level / (levels - 1) * (new_high - new_low) + new_low;
  // The clamp says it all for a rising range, and fuses into kernels.
  if (range.constant() && std::ranges::all_of(to_reals(range), [](double r) { return r > 0; })) {
    return y;
  }
  return where(less_equal(x, minimum(low, high)), new_low,
               where(less(maximum(low, high), x), new_high, y));
}

// Adding 2^13 times a number's power of two pushes out all but 11 of its bits.
void RoundToHalf::evaluate(const Tensor& x, const Tensor& y) const {
  std::ranges::transform(x.values<float>(), y.data<float>(), [](float number) {
    if (!std::isfinite(number)) return number;
    const float size = std::abs(number);
    if (size >= 65520) fail("{} is beyond the range of float16", float{number});
    const float pusher =
        0x1p13F *
        std::max(std::bit_cast<float>(std::bit_cast<std::uint32_t>(size) & 0x7F800000), 0x1p-14F);
    return std::copysign(size + pusher - pusher, number);
  });
}

Value centred(Value x, Value zero_point) {
  return zero_point ? convert(x, DType::i32) - convert(zero_point, DType::i32)
                    : convert(x, DType::i32);
}

}  // namespace bitmill

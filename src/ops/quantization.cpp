#include "ops/quantization.h"

#include "ops/codes.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/packing.h"

namespace bitmill {

Value SpreadOver::expand(Value parameter, Value x) const {
  if (parameter.size() == 1) return reshape(parameter, {});
  if (block > 0) {
    const Index along = resolve_axis(axis, x.rank());
    return make(Repeat{along, block, x.shape()[along]}, {parameter});
  }
  if (parameter.rank() > 1) return parameter;
  return reshape(parameter,
                 Shape::filled(x.rank(), 1).with(resolve_axis(axis, x.rank()), parameter.size()));
}

TensorType Repeat::infer(Value x) const {
  require(axis >= 0 && axis < x.rank() && block > 0 && x.shape()[axis] == ceil_div(extent, block),
          "{} does not fit {} indices in blocks of {}", x.shape(), extent, block);
  return {x.dtype(), x.shape().with(axis, extent)};
}

Value Repeat::expand(Value x) const {
  const Value split = split_axis(x, axis, 1);
  const Value repeated = broadcast(split, split.shape().with(axis + 1, block));
  return slice(reshape(repeated, x.shape().with(axis, x.shape()[axis] * block)), axis, 0, extent);
}

Value Centre::expand(Value x, Value zero_point) const {
  Value zero = zero_point ? convert(zero_point, DType::i32)
                          : x.graph().constant(Tensor::of<std::int32_t>({}, {0}));
  if (x.dtype() == DType::i8 && !x.constant()) {
    x = unsigned_code(x);
    zero = zero + 128;
  }
  x = convert(x, DType::i32);
  return zero.rank() == 0 && as_scalar(zero) == 0 ? x : x - zero;
}

Value RoundToGrid::expand(Value x, Value zero_point) const {
  const DType dtype = zero_point.dtype();
  require(!is_float(dtype), "cannot quantize to {}", dtype);
  if (x.dtype() == DType::f64) x = function_of<fn::Round>(x);
  if (x.dtype() != DType::i32 || !is_code(dtype)) x = convert(x, DType::f32);
  const Value zero = convert(zero_point, x.dtype());
  if (!is_code(dtype)) return convert(function_of<fn::Round>(x) + zero, dtype);
  if (const int levels = 1 << stored_bits(zero_point); levels < 256) {
    const int lowest = dtype == DType::i8 ? -levels / 2 : 0;
    x = clamp(x, lowest - zero, lowest + levels - 1 - zero);
  }
  return dtype == DType::u8 ? to_code(x, zero) : make(FlipSign{}, {to_code(x, zero + 128)});
}

Value FakeQuantize::expand(Value x, Value low, Value high, Value new_low, Value new_high) const {
  require(levels > 1, "there must be two levels or more, not {}", levels);
  const Value range = high - low;
  const Value place = clamp((as_scalar(low) == 0 ? x : x - low) / range, 0, 1) * (levels - 1);
  const Value level = levels <= 256 && x.dtype() == DType::f32
                          ? convert(to_code(place, 0), DType::f32)
                          : function_of<fn::Round>(place);
  Value y = level * ((new_high - new_low) / (levels - 1));
  if (as_scalar(new_low) != 0) y = y + new_low;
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

Index stored_bits(Value codes) {
  for (const Constant* constant = codes.constant().get();
       constant != nullptr && constant->recipe();) {
    const auto& [op, inputs] = *constant->recipe();
    if (const auto* unpack = op.as<UnpackBits>()) return unpack->packing.bits;
    if (!op.is_view() && op.as<Repeat>() == nullptr) break;
    constant = inputs[0].get();
  }
  return 8;
}

}  // namespace bitmill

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

Value centred(Value x, Value zero_point) {
  return zero_point ? convert(x, DType::i32) - convert(zero_point, DType::i32)
                    : convert(x, DType::i32);
}

}  // namespace bitmill

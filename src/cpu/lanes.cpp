#include "cpu/lanes.h"
#include "ops/codes.h"
#include "ops/elementwise.h"

namespace bitmill::cpu::lanes {
namespace {

template <class... F>
Function look_up(int function, bool is_float, fn::List<F...> /*all*/) {
  static constexpr Function kOnFloats[] = {kFunction<F>...};
  static constexpr Function kOnIntegers[] = {kFunction<OnIntegers<F>>...};
  return (is_float ? kOnFloats : kOnIntegers)[function];
}

Function conversion(DType from, DType to) {
  if (is_code(to)) return kFunction<LowByte>;
  if (from == DType::i16) return kFunction<ExtendHalf>;
  if (from == to || to == DType::i16) return kFunction<Keep>;
  if (from == DType::f32) return kFunction<Truncate>;
  if (from == DType::i8) return to == DType::f32 ? kFunction<SignedToFloat> : kFunction<ExtendSign>;
  return to == DType::f32 ? kFunction<ToFloat> : kFunction<Keep>;
}

}  // namespace

Function function_of(const Node& node) {
  const DType dtype = node.inputs[0].dtype();
  if (const auto* op = node.op.as<Elementwise>()) {
    return look_up(op->function, dtype == DType::f32, fn::All{});
  }
  if (const auto* op = node.op.as<Convert>()) return conversion(dtype, op->to);
  return node.op.as<bitmill::Lookup>() != nullptr ? kFunction<Lookup> : kFunction<FlipSign>;
}

}  // namespace bitmill::cpu::lanes

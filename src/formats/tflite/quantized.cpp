#include "formats/tflite/quantized.h"
#include <cmath>
#include "ops/codes.h"
#include "ops/quantization.h"

namespace bitmill::tflite {
namespace {

Index least_of(const Declared& declared) { return declared.info.dtype == DType::i8 ? -128 : 0; }

}  // namespace

Value term(const Node& node, std::size_t index) {
  const Value x = node.input(index);
  const Declared& declared = node.declared[index];
  if (!declared.is_quantized()) return x;
  if (declared.scales.size() == 1) return centred(x, scalar(node.graph(), declared.zero_point()));
  require(std::ranges::all_of(declared.zero_points, std::logical_not()),
          "input {} needs one scale, or else zero points of 0", index);
  return convert(x, DType::i32);
}

Value dequantized(const Node& node, std::size_t index) {
  const Value x = as_float(term(node, index));
  const Declared& declared = node.declared[index];
  if (!declared.is_quantized()) return x;
  const Value scales =
      node.graph().constant(Tensor::of({std::ssize(declared.scales)}, declared.scales));
  return x * make(SpreadOver{declared.scale_axis}, {scales, x});
}

Value bounded(const Node& node, Value y, float low, float high) {
  const Declared& result = node.result();
  if (!result.is_quantized()) return std::isinf(low) && std::isinf(high) ? y : clamp(y, low, high);
  const auto zero = static_cast<float>(result.zero_point());
  const float least = static_cast<float>(least_of(result)) - zero;
  const auto steps = [&](float real) {
    return std::clamp(std::round(real / result.scale()), least, least + 255);
  };
  if (steps(low) > least || steps(high) < least + 255) y = clamp(y, steps(low), steps(high));
  return make(RoundToGrid{},
              {y, convert(scalar(node.graph(), result.zero_point()), result.info.dtype)});
}

std::array<float, 2> activation_bounds(Index code) {
  constexpr float kAll = math::kInfinity;
  constexpr std::array<std::array<float, 2>, 4> kRanges{
      {{-kAll, kAll}, {0, kAll}, {-1, 1}, {0, 6}}};
  if (code < 0 || code >= std::ssize(kRanges)) {
    unsupported("fused activation {} is not supported", code);
  }
  return kRanges[code];
}

Value activated(const Node& node, int field, Value y) {
  const auto [low, high] = activation_bounds(node.options.number<std::uint8_t>(field));
  return bounded(node, y, low, high);
}

Value all_terms(const Node& node) {
  return convert(counting(node.graph(), {256}), DType::i32) +
         (least_of(node.declared[0]) - node.declared[0].zero_point());
}

Value look_up(const Node& node, Value table) {
  require(is_code(node.declared[0].info.dtype) && is_code(table.dtype()),
          "it must map 8 bits to 8");
  const Value x =
      node.declared[0].info.dtype == DType::i8 ? make(FlipSign{}, {node.input()}) : node.input();
  const Value y = make(Lookup::of(unsigned_code(table)), {x});
  return table.dtype() == DType::i8 ? make(FlipSign{}, {y}) : y;
}

Value tabulated(const Node& node, const std::function<Value(Value)>& function) {
  if (!node.result().is_quantized()) return function(node.input());
  const Value reals = function(as_float(all_terms(node)) * node.declared[0].scale());
  return look_up(node, bounded(node, round_half_away(reals * (1 / node.result().scale()))));
}

}  // namespace bitmill::tflite

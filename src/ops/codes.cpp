#include "ops/codes.h"
#include <algorithm>
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/quantization.h"
#include "ops/reduction.h"

namespace bitmill {
namespace {

void require_unsigned(Value x) {
  require(x.dtype() == DType::u8, "expected uint8, found {}", x.dtype());
}

TensorType sums_type(const Shape& shape, Value x, Value weights, Value x_zero, Value weights_zero,
                     Value thresholds) {
  require_unsigned(x);
  require(is_code(weights.dtype()) && x_zero.type() == TensorType{DType::i32, {}} &&
              weights_zero.type() == TensorType{DType::i32, {shape.back()}},
          "weights {} with zero points {} and {} make no integer layer", weights.type(),
          x_zero.type(), weights_zero.type());
  require(!thresholds || (thresholds.constant() && thresholds.dtype() == DType::i32 &&
                          thresholds.rank() == 2 && thresholds.shape()[0] > 2 &&
                          thresholds.shape()[1] == shape.back()),
          "the thresholds do not fit {}", shape);
  return {thresholds ? DType::u8 : DType::i32, shape};
}

Value less_zero(Value codes, Value zero) { return convert(codes, zero.dtype()) - zero; }

Value compared(Value sums, Value thresholds) {
  if (!thresholds) return sums;
  const auto row = [&](Index k) {
    return reshape(slice(thresholds, 0, k, 1), {sums.shape().back()});
  };
  const Value passed = reduce(
      Reducer::sum,
      convert(
          less_equal(slice(thresholds, 0, 2, thresholds.shape()[0] - 2),
                     reshape(sums, {sums.size() / sums.shape().back(), 1, sums.shape().back()})),
          DType::i32),
      {1});
  return reshape(convert(row(0) + row(1) * passed, DType::u8), sums.shape());
}

}  // namespace

TensorType FlipSign::infer(Value x) const {
  require(is_code(x.dtype()), "expected int8 or uint8, found {}", x.dtype());
  return {x.dtype() == DType::i8 ? DType::u8 : DType::i8, x.shape()};
}

void FlipSign::evaluate(const Tensor& x, const Tensor& y) const {
  std::ranges::transform(x.bytes(), y.raw(), [](std::byte code) { return code ^ std::byte{128}; });
}

Lookup Lookup::of(Value table) {
  Lookup op;
  std::ranges::copy(table.constant()->load().values<std::uint8_t>().first(op.table.size()),
                    op.table.begin());
  return op;
}

TensorType Lookup::infer(Value x) const {
  require_unsigned(x);
  return x.type();
}

void Lookup::evaluate(const Tensor& x, const Tensor& y) const {
  std::ranges::transform(x.values<std::uint8_t>(), y.data<std::uint8_t>(),
                         [&](std::uint8_t code) { return table[code]; });
}

TensorType IntegerConvolution::infer(Value x, Value weights, Value x_zero, Value weights_zero,
                                     Value thresholds) const {
  return sums_type(plain.result_shape(x, weights), x, weights, x_zero, weights_zero, thresholds);
}

Value IntegerConvolution::expand(Value x, Value weights, Value x_zero, Value weights_zero,
                                 Value thresholds) const {
  return compared(make(plain, {less_zero(x, x_zero),
                               less_zero(weights, make(SpreadOver{0}, {weights_zero, weights}))}),
                  thresholds);
}

TensorType IntegerMatMul::infer(Value x, Value weights, Value x_zero, Value weights_zero,
                                Value thresholds) const {
  return sums_type(product_shape(x.shape(), weights.shape()), x, weights, x_zero, weights_zero,
                   thresholds);
}

Value IntegerMatMul::expand(Value x, Value weights, Value x_zero, Value weights_zero,
                            Value thresholds) const {
  return compared(make(MatMul{}, {less_zero(x, x_zero), less_zero(weights, weights_zero)}),
                  thresholds);
}

std::optional<Index> zero_of_signs(const Levels& levels, Value weights, Value zeros) {
  if (levels.count == 0 || weights.dtype() != DType::u8 || !weights.constant() ||
      !zeros.constant()) {
    return std::nullopt;
  }
  const std::vector<Index> all = to_integers(zeros);
  const bool fits = std::ranges::count(all, all[0]) == zeros.size() && levels.low >= all[0] - 1 &&
                    levels.high() <= all[0] + 1;
  return fits ? std::optional(all[0]) : std::nullopt;
}

TensorType IntegerSum::infer(Value x) const {
  require_unsigned(x);
  require(x.rank() == 3, "expected three axes, found {}", x.shape());
  return {DType::i32, x.shape().with(1, 1)};
}

Value IntegerSum::expand(Value x) const {
  return reduce(Reducer::sum, convert(x, DType::i32), {1});
}

TensorType CompressedMatMul::infer(Value x, Value codes, Value zero, Value scale) const {
  require_float32(x);
  require(codes.constant() && is_code(codes.dtype()) && codes.rank() == 2 &&
              (bits == 4 || bits == 8) && block > 0 && block % 8 == 0,
          "{} in blocks of {} is no compressed matrix", codes.type(), block);
  const Shape one_row{1, codes.shape()[1]};
  for (const Value numbers : {zero, scale}) {
    require_float32(numbers);
    require(numbers.constant() &&
                (numbers.shape() == one_row ||
                 numbers.shape() == one_row.with(0, ceil_div(codes.shape()[0], block))),
            "{} does not fit {} in blocks of {}", numbers.shape(), codes.shape(), block);
  }
  return {DType::f32, product_shape(x.shape(), codes.shape())};
}

Value CompressedMatMul::expand(Value x, Value codes, Value zero, Value scale) const {
  const auto spread = [&](Value numbers) {
    return numbers.shape()[0] == 1 ? numbers : make(SpreadOver{0, block}, {numbers, codes});
  };
  return make(MatMul{}, {x, less_zero(codes, spread(zero)) * spread(scale)});
}

}  // namespace bitmill

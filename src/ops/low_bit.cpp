#include "ops/low_bit.h"
#include "ops/movement.h"
#include "ops/packing.h"

namespace bitmill {
namespace {

constexpr Packing kOneBit{1};

Value through_codes(Value x, bool is_signed) {
  return is_signed ? convert(to_code(x, 128), DType::f32) - 128
                   : convert(to_code(x, 0), DType::f32);
}

}  // namespace

Value on_levels(Value x, double low, double high) {
  const bool fits_codes = low < 0 ? low >= -128 && high <= 127 : high <= 255;
  return fits_codes ? through_codes(clamp(low < 0 ? nan_to_zero(x) : x, low, high), low < 0)
                    : function_of<fn::Round>(clamp(x, low, high));
}

Value bipolar(Value x) { return through_codes(function_of<fn::Polarity>(x), /*is_signed=*/true); }

Value PackSigns::expand(Value x) const {
  require_rank(x, 1);
  const Index last = x.rank() - 1;
  const Index words = ceil_div(x.shape().back(), 32);
  const Value bits = fit_axis(convert(less(x, 0), DType::u8), last, 32 * words);
  return make(BitCast{DType::i32},
              {reshape(make(PackBits{kOneBit}, {bits}), x.shape().first(last) + Shape{words, 4})});
}

Value UnpackSigns::expand(Value words) const {
  require_rank(words, 1);
  const Index last = words.rank() - 1;
  require(
      words.dtype() == DType::i32 && channels > 0 && words.shape().back() == ceil_div(channels, 32),
      "{} does not hold {} channels of one bit", words.type(), channels);
  const Value bits = make(UnpackBits{kOneBit, words.shape().with(last, 32 * words.shape().back())},
                          {make(BitCast{DType::u8}, {words})});
  return bipolar(0.5 - convert(slice(bits, last, 0, channels), DType::f32));
}

}  // namespace bitmill

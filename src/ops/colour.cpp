#include "ops/colour.h"
#include "ops/formulas.h"
#include "ops/movement.h"

namespace bitmill {

Value YuvToRgb::expand(std::span<const Value> planes) const {
  require(planes[0].rank() == 4, "expected [N, H, W, 1], found {}", planes[0].shape());
  const Index batch = planes[0].shape()[0];
  const Index height = planes.size() == 1 ? planes[0].shape()[1] / 3 * 2 : planes[0].shape()[1];
  const Index width = planes[0].shape()[2];
  Value chroma;  // [N, H / 2, W / 2, 2]
  if (planes.size() > 1) {
    chroma = make(Concat{3}, {planes.begin() + 1, planes.end()});
  } else {
    chroma = slice(planes[0], 1, height, height / 2);
    if (!interleaved) {
      chroma = transpose(reshape(chroma, {batch, 2, height * width / 4}), {0, 2, 1});
    }
  }
  const DType real = is_float(planes[0].dtype()) ? planes[0].dtype() : DType::f32;
  chroma = convert(reshape(chroma, {batch, height / 2, 1, width / 2, 1, 2}), real) - 128;
  const Value u = slice(chroma, 5, 0, 1);
  const Value v = slice(chroma, 5, 1, 1);
  const Value luma =
      (convert(reshape(slice(planes[0], 1, 0, height), {batch, height / 2, 2, width / 2, 2, 1}),
               real) -
       16) *
      1.164;
  Values colours{luma + v * 1.596, luma - u * 0.391 - v * 0.813, luma + u * 2.018};
  if (blue_first) std::swap(colours[0], colours[2]);
  const Value y = clamp(reshape(make(Concat{5}, colours), {batch, height, width, 3}), 0, 255);
  return real == planes[0].dtype() ? y
                                   : convert(function_of<fn::Floor>(y + 0.5), planes[0].dtype());
}

}  // namespace bitmill

#include "cli/preprocess.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/layout.h"
#include "graph/convert.h"

namespace bitmill::cli {
namespace {

/// Takes `count` samples along `axis`, `step` pixels apart and centred on the picture. The tent
/// filter widens with the step, so that every pixel in reach counts.
template <class T>
Tensor resample(const Tensor& image, Index axis, Index count, double step) {
  const AxisSplit split(image.shape(), axis);
  Tensor result({DType::f32, image.shape().with(axis, count)});
  const double radius = std::max(step, 1.0);
  const T* pixels = image.data<T>();
  std::vector<double> sums;
  float* out = result.data<float>();
  for (Index line = 0; line < split.outer * count; ++line) {
    const double centre = (static_cast<double>(split.extent - 1) +
                           static_cast<double>(2 * (line % count) + 1 - count) * step) /
                          2;
    const auto first = std::max<Index>(static_cast<Index>(std::ceil(centre - radius)), 0);
    const auto last = std::min(static_cast<Index>(centre + radius), split.extent - 1);
    double total = 0;
    sums.assign(split.inner, 0);
    for (Index i = first; i <= last; ++i) {
      const double weight = 1 - std::abs(static_cast<double>(i) - centre) / radius;
      const T* source = pixels + (line / count * split.extent + i) * split.inner;
      for (double& sum : sums) sum += weight * *source++;
      total += weight;
    }
    for (const double sum : sums) *out++ = static_cast<float>(sum / total);
  }
  return result;
}

float for_channel(const std::vector<float>& numbers, Index channel, Index channels,
                  float fallback) {
  require(numbers.size() <= 1 || std::ssize(numbers) == channels,
          "--mean and --scale take 1 or {} numbers for this model, not {}", channels,
          numbers.size());
  return numbers.empty() ? fallback : numbers[numbers.size() == 1 ? 0 : channel];
}

/// From RGB to `channels` normalised values for each pixel.
Tensor to_values(const Tensor& rgb, Index channels, const PixelOptions& options,
                 bool whole_numbers) {
  Tensor values({DType::f32, rgb.shape().with(2, channels)});
  const float* pixels = rgb.data<float>();
  for (Index i = 0; float& value : values.values<float>()) {
    const float* pixel = pixels + i / channels * 3;
    const Index channel = i++ % channels;
    value = channels == 1
                ? 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2]  // ITU-R BT.601
                : pixel[options.bgr ? 2 - channel : channel];
    value = (value - for_channel(options.mean, channel, channels, 0)) /
            for_channel(options.scale, channel, channels, whole_numbers ? 1 : 255);
    if (whole_numbers) value = std::round(value);
  }
  return values;
}

}  // namespace

Tensor image_to_input(const Tensor& image, const TensorInfo& input, const PixelOptions& options) {
  if (options.recipe) return options.recipe(image);
  const Shape declared = input.shape.value_or(Shape{});
  const Shape shape = with_rank(declared, 4).from(1);
  const bool channels_first = shape[0] == 1 || shape[0] == 3;
  const Dims order = channels_first ? Dims{2, 0, 1} : Dims{0, 1, 2};
  Shape wanted = shape.size() == 3 ? shape.pick(inverse(order)) : Shape{0, 0, 0};
  require(declared.size() >= 3 && (wanted[2] == 1 || wanted[2] == 3) && !wanted.contains(0),
          "a picture does not fit input '{}', which is {}", input.name, describe_type(input));

  // Input pixels for each output pixel. An open extent follows the other, or keeps the picture's.
  double step = 0;
  for (const Index axis : {0, 1}) {
    const double fit = static_cast<double>(image.shape()[axis]) / static_cast<double>(wanted[axis]);
    if (fit > 0 && (step == 0 || fit < step)) step = fit;
  }
  if (step == 0) step = 1;
  for (const Index axis : {0, 1}) {
    if (wanted[axis] > 0) continue;
    wanted[axis] = std::max<Index>(std::lround(static_cast<double>(image.shape()[axis]) / step), 1);
  }

  const Tensor rgb =
      resample<float>(resample<std::uint8_t>(image, 0, wanted[0], step), 1, wanted[1], step);
  const Tensor values = copy_view(to_values(rgb, wanted[2], options, !is_float(input.dtype)),
                                  Layout::dense(wanted).pick(order));
  return convert(values, input.dtype).reshaped(with_rank(values.shape(), declared.size()));
}

}  // namespace bitmill::cli

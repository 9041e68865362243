#include "ops/resize.h"

#include <cmath>

#include "ops/formulas.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/reduction.h"
#include "ops/shaping.h"

namespace bitmill {
namespace {

/// One axis of a resize. Places are worked out in float32, as the frameworks that export it do.
struct Stretch {
  Index axis;
  Index from;
  Index to;
  float scale;
  float squeeze = 1;  ///< Of distances, as the filter sees them.
  float start = 0;    ///< Of a crop.
  float end = 1;
};

float place_of(Resize::Mapping mapping, const Stretch& stretch, Index index) {
  const auto i = static_cast<float>(index);
  const auto from = static_cast<float>(stretch.from);
  const auto to = static_cast<float>(stretch.to);
  const float centred = (i + 0.5F) / stretch.scale - 0.5F;
  switch (mapping) {
    case Resize::Mapping::half_pixel:
    case Resize::Mapping::whole_pixels:
      return centred;
    case Resize::Mapping::crop:
      return stretch.to > 1 ? stretch.start * (from - 1) +
                                  i * (stretch.end - stretch.start) * (from - 1) / (to - 1)
                            : (stretch.start + stretch.end) / 2 * (from - 1);
    case Resize::Mapping::half_pixel_symmetric:
      return from / 2 * (1 - to / (stretch.scale * from)) + centred;
    case Resize::Mapping::pytorch_half_pixel:
      return stretch.to > 1 ? centred : 0;
    case Resize::Mapping::tf_half_pixel:
      return (i + 0.5F) / stretch.scale;
    case Resize::Mapping::align_corners:
      return stretch.to > 1 ? i * (from - 1) / (to - 1) : 0;
    case Resize::Mapping::asymmetric:
      break;
  }
  return i / stretch.scale;
}

float rounded(Resize::Rounding rounding, const Stretch& stretch, float place) {
  switch (rounding) {
    case Resize::Rounding::half_down:
      return std::ceil(place - 0.5F);
    case Resize::Rounding::half_up:
      return std::floor(place + 0.5F);
    case Resize::Rounding::down:
      return std::floor(place);
    case Resize::Rounding::up_if_shrinking:
      return stretch.scale < 1 ? std::ceil(place) : std::floor(place);
    case Resize::Rounding::up:
      break;
  }
  return std::ceil(place);
}

double weight_at(const Resize& resize, double distance) {
  if (resize.filter == Resize::Filter::linear) return std::max(1 - std::abs(distance), 0.0);
  return cubic_weight(distance, resize.cubic_coefficient);
}

Value pick_nearest(const Resize& resize, Value x, const Stretch& stretch) {
  const Tensor sources({DType::i64, {stretch.to}});
  for (Index i = 0; Index & source : sources.values<Index>()) {
    const float place = rounded(resize.rounding, stretch, place_of(resize.mapping, stretch, i++));
    source = std::clamp<Index>(narrow<Index>(place), 0, stretch.from - 1);
  }
  return make(Gather{stretch.axis}, {x, x.graph().constant(sources)});
}

Value interpolate(const Resize& resize, Value x, const Stretch& stretch) {
  const double squeeze = stretch.squeeze;
  const auto reach =
      static_cast<Index>(std::ceil((resize.filter == Resize::Filter::linear ? 1 : 2) / squeeze));
  const Tensor sources({DType::i64, {stretch.to, 2 * reach}});
  const Tensor weights({DType::f32, sources.shape()});
  for (Index i = 0; i < stretch.to; ++i) {
    const double place = place_of(resize.mapping, stretch, i);
    const std::span row = weights.values<float>().subspan(2 * reach * i, 2 * reach);
    Index* source = sources.data<Index>() + 2 * reach * i;
    Index tap = narrow<std::int32_t>(std::floor(place)) - reach + 1;
    double total = 0;
    for (float& weight : row) {
      *source = std::clamp<Index>(tap, 0, stretch.from - 1);
      const bool excluded = resize.exclude_outside && *source != tap;
      const double distance = (static_cast<double>(tap) - place) * squeeze;
      weight = excluded ? 0 : static_cast<float>(weight_at(resize, distance));
      total += weight;
      ++source;
      ++tap;
    }
    for (float& weight : row) weight = total == 0 ? 0 : static_cast<float>(weight / total);
  }
  return make(Resample{stretch.axis},
              {x, x.graph().constant(sources), x.graph().constant(weights)});
}

std::vector<Stretch> stretches_of(const Resize& resize, const Shape& shape, Value scales,
                                  Value sizes, const Dims& axes) {
  const bool by_size = sizes && sizes.size() > 0;
  require(by_size != (scales && scales.size() > 0), "exactly one of scales and sizes is needed");
  const std::vector<double> given = to_reals(by_size ? sizes : scales);
  require(std::ssize(given) == axes.size(), "{} scales or sizes for {} axes", given.size(),
          axes.size());

  std::vector<Stretch> stretches;
  for (Index i = 0; i < axes.size(); ++i) {
    const auto from = static_cast<float>(shape[axes[i]]);
    const auto number = static_cast<float>(given[i]);
    const Index to = narrow<Index>(by_size ? given[i] : from * number);
    require(by_size ? to >= 0 && (from > 0 || to == 0) : number > 0,
            "cannot resize axis {} of {} by {}", axes[i], shape, number);
    stretches.push_back({axes[i], shape[axes[i]], to, by_size ? number / from : number});
  }
  if (by_size && resize.fit != Resize::Fit::stretch) {
    const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
    for (Stretch& stretch : stretches) {
      stretch.scale = resize.fit == Resize::Fit::within ? least.scale : most.scale;
      stretch.to = narrow<Index>(std::round(stretch.scale * static_cast<float>(stretch.from)));
    }
  }
  const bool shrinks = std::ranges::any_of(stretches, [](const Stretch& s) { return s.scale < 1; });
  for (Stretch& stretch : stretches) {
    if (resize.mapping == Resize::Mapping::whole_pixels) {
      stretch.scale = static_cast<float>(stretch.to) / static_cast<float>(stretch.from);
    }
    if (resize.antialias == Resize::Antialias::all_axes
            ? shrinks
            : resize.antialias != Resize::Antialias::none && stretch.scale < 1) {
      stretch.squeeze = stretch.scale;
    }
  }
  return stretches;
}

Value blank_outside(const Resize& resize, Value y, const Stretch& stretch) {
  const Tensor outside({DType::boolean, Shape::filled(y.rank(), 1).with(stretch.axis, stretch.to)});
  for (Index i = 0; i < stretch.to; ++i) {
    const float place = place_of(resize.mapping, stretch, i);
    outside.data<bool>()[i] = place < 0 || place > static_cast<float>(stretch.from - 1);
  }
  return where(y.graph().constant(outside), resize.outside_value, y);
}

}  // namespace

double cubic_weight(double distance, double a) {
  const double d = std::abs(distance);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

TensorType Resample::infer(Value x, Value sources, Value /*weights*/) const {
  require(is_float(x.dtype()), "expected floats, found {}", x.type());
  return {x.dtype(), x.shape().with(axis, sources.shape()[0])};
}

Value Resample::expand(Value x, Value sources, Value weights) const {
  const Value taps = make(Gather{axis}, {x, sources});
  const Value factors =
      reshape(convert(weights, x.dtype()), weights.shape() + Shape::filled(x.rank() - axis - 1, 1));
  return reshape(reduce(Reducer::sum, taps * factors, {axis + 1}),
                 x.shape().with(axis, sources.shape()[0]));
}

Value Resize::expand(Value x, Value scales, Value sizes, Value axes, Value region) const {
  if (filter != Filter::nearest && !is_float(x.dtype())) {
    return convert(round_half_away(expand(convert(x, DType::f32), scales, sizes, axes, region)),
                   x.dtype());
  }
  std::vector<Stretch> stretches = stretches_of(*this, x.shape(), scales, sizes,
                                                to_axes(axes, x.rank(), Dims::range(0, x.rank())));
  const bool crops = mapping == Mapping::crop;
  if (crops) {
    const std::vector<double> ends = region ? to_reals(region) : std::vector<double>();
    require(ends.size() == 2 * stretches.size(),
            "the region needs a start and an end for each axis");
    for (std::size_t i = 0; i < stretches.size(); ++i) {
      stretches[i].start = static_cast<float>(ends[i]);
      stretches[i].end = static_cast<float>(ends[stretches.size() + i]);
    }
  }
  // Inner axes have the shortest rows and cost most, so they go while the tensor is smallest.
  std::ranges::sort(stretches, {}, [](const Stretch& stretch) {
    return stretch.to < stretch.from ? stretch.axis : 2 * kMaxRank - stretch.axis;
  });
  for (const Stretch& stretch : stretches) {
    if (stretch.to == 0) {
      x = slice(x, stretch.axis, 0, 0);
    } else if ((keep_equal_lengths ? stretch.to != stretch.from : stretch.scale != 1) ||
               stretch.start != 0 || stretch.end != 1) {
      x = filter == Filter::nearest ? pick_nearest(*this, x, stretch)
                                    : interpolate(*this, x, stretch);
    }
  }
  for (const Stretch& stretch : stretches) {
    if (crops) x = blank_outside(*this, x, stretch);
  }
  return x;
}

}  // namespace bitmill

#include "ops/window.h"

#include "core/arithmetic.h"
#include "core/check.h"

namespace bitmill {
namespace {

/// Far above any real model, and low enough that products of two cannot overflow.
constexpr Index kMaxSetting = Index{1} << 24;

Dims checked(std::string_view name, const Dims& given, Index rank, Index least) {
  if (given.empty()) return Dims::filled(rank, least);
  require(given.size() == rank, "{} {} do not fit {} spatial axes", name, given, rank);
  for (const Index value : given) {
    require(value >= least && value <= kMaxSetting, "{} {} are out of range", name, given);
  }
  return given;
}

}  // namespace

Geometry Window::complete(const Shape& x, const Dims& kernel) const {
  require(x.size() >= 3, "expected batch, channel and spatial axes, found {} axes", x.size());
  const Index rank = x.size() - 2;
  return {x.slice(1, rank + 1),
          checked("kernel extents", kernel, rank, 1),
          checked("strides", strides, rank, 1),
          checked("dilations", dilations, rank, 1),
          checked("pads", before, rank, 0),
          checked("pads", after, rank, 0),
          {}};
}

Geometry Window::resolve(const Shape& x, const Dims& kernel) const {
  Geometry geometry = complete(x, kernel);
  for (Index axis = 0; axis < geometry.rank(); ++axis) {
    const Index input = geometry.input[axis];
    const Index stride = geometry.strides[axis];
    Index& lead = geometry.before[axis];
    Index& trail = geometry.after[axis];
    if (padding != Padding::given) {
      const Index reach = (ceil_div(input, stride) - 1) * stride + geometry.span(axis);
      const Index total = std::max<Index>(reach - input, 0);
      lead = padding == Padding::same_upper ? total / 2 : total - total / 2;
      trail = total - lead;
    }
    const Index room = lead + input + trail - geometry.span(axis) + (round_up ? stride - 1 : 0);
    require(room >= 0, "a window of {} does not fit an input of {}", kernel, geometry.input);
    Index count = room / stride + 1;
    if (round_up && !may_start_outside && (count - 1) * stride >= lead + input) --count;
    geometry.output.push_back(count);
  }
  return geometry;
}

}  // namespace bitmill

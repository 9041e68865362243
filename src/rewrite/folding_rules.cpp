#include "ops/convolution.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "rewrite/rule.h"

namespace bitmill {
namespace {

/// A float constant that varies along the last axis at most.
Pattern per_channel() {
  return such_that([](Value value) {
    return value.constant() && is_float(value.dtype()) &&
           (value.rank() == 0 || value.shape().back() == value.size());
  });
}

/// `scale`, shaped to broadcast over the filters of `weights`.
Value per_filter(Value scale, Value weights) {
  return reshape(scale, Shape::filled(weights.rank(), 1).with(0, scale.size()));
}

/// The convolution that pads for itself, if the pad is on spatial axes alone.
std::optional<Convolution> absorb(const Pad& pad, Convolution convolution,
                                  const Geometry& geometry) {
  const Index rank = geometry.rank();
  if (pad.before[0] + pad.after[0] + pad.before.back() + pad.after.back() != 0) return std::nullopt;
  convolution.window = {geometry.strides, geometry.dilations, geometry.before, geometry.after};
  for (Index axis = 0; axis < rank; ++axis) {
    convolution.window.before[axis] += pad.before[axis + 1];
    convolution.window.after[axis] += pad.after[axis + 1];
  }
  return convolution;
}

}  // namespace

Rules folding_rules() {
  const Pattern x;
  const Pattern y;
  const Pattern weights = any_constant();
  const Pattern scale = per_channel();
  const Pattern bias = per_channel();
  const Pattern shift = per_channel();
  const Pattern index = any_scalar();
  const auto convolution = any<Convolution>(x, weights);
  const Pattern biased = once(once(convolution) + bias);
  const auto padded = any<Pad>(x, literal(x, 0));
  const auto padded_convolution = any<Convolution>(padded, y);
  const auto gather_one = any<Gather>(x, index);

  return {
      rule("drop-times-one", x * 1, x),
      rule("drop-divide-by-one", x / 1, x),
      rule("square", power(x, 2), x * x),
      rule("cube", power(x, 3), x * x * x),
      rule("square-root", power(x, 0.5), square_root(x)),

      // Together these three fold a batch norm, whose importer writes x * scale + shift.
      rule("scale-into-convolution", once(convolution) * scale,
           [=](const Match& m) {
             return make(m[convolution], {m[x], m[weights] * per_filter(m[scale], m[weights])});
           })
          .when(
              [=](const Match& m) { return m.root().shape() == m.value_of(convolution).shape(); }),
      rule("scale-before-bias", biased * scale, convolution * scale + bias * scale),
      rule("merge-biases", biased + shift, convolution + (bias + shift)),

      rule("pad-into-convolution", padded_convolution,
           [=](const Match& m) {
             const Convolution& old = m[padded_convolution];
             const auto merged =
                 absorb(m[padded], old, old.geometry(m.value_of(padded).shape(), m[y].shape()));
             return merged ? make(*merged, {m[x], m[y]}) : Value();
           }),

      // A slice is a view, and costs nothing. An index out of range stays, to fail when it runs.
      rule("gather-one-as-slice", gather_one,
           [=](const Match& m) {
             const Index axis = resolve_axis(m[gather_one].axis, m[x].rank());
             const Index extent = m[x].shape()[axis];
             const Index at = to_integer(m[index]);
             if (at < -extent || at >= extent) return Value();
             return reshape(slice(m[x], axis, at < 0 ? at + extent : at, 1), m.root().shape());
           }),
  };
}

}  // namespace bitmill

#include "ops/convolution.h"
#include "ops/movement.h"
#include "ops/product.h"
#include "rewrite/rule.h"

namespace bitmill {
namespace {

/// A float constant that varies along the last axis at most. A short one is also seen to be finite.
Pattern per_channel() {
  return such_that([](Value value) {
    if (!value.constant() || !is_float(value.dtype()) ||
        with_rank(value.shape(), 1).back() != value.size()) {
      return false;
    }
    return value.size() > Constant::kSmall ||
           std::ranges::all_of(to_reals(value), [](double x) { return std::isfinite(x); });
  });
}

/// The layer with weights that give `scale` times as much.
Value scaled(Value layer, Value scale) {
  const Value weights = layer.node().inputs[1];
  const Index filter_axis = made_by<MatMul>(layer) != nullptr ? weights.rank() - 1 : 0;
  return make(
      layer.node().op,
      {layer.node().inputs[0],
       weights * reshape(scale, Shape::filled(weights.rank(), 1).with(filter_axis, scale.size()))});
}

/// A window that pads for itself, if the pad is on spatial axes alone.
std::optional<Window> absorb(const Pad& pad, Window window, const Geometry& geometry) {
  if (pad.before[0] + pad.after[0] + pad.before.back() + pad.after.back() != 0) return std::nullopt;
  window = {geometry.strides,
            geometry.dilations,
            geometry.before,
            geometry.after,
            Window::Padding::given,
            window.round_up,
            true};
  for (Index axis = 0; axis < geometry.rank(); ++axis) {
    window.before[axis] += pad.before[axis + 1];
    window.after[axis] += pad.after[axis + 1];
  }
  return window;
}

Value pad_into_pool(const Pad& pad, Pool pool, Value padded) {
  const Value x = padded.node().inputs[0];
  const Geometry geometry = pool.window.resolve(padded.shape(), pool.kernel);
  const double neutral = pool.reducer == Reducer::max ? -math::kInfinity : 0;
  if (as_scalar(padded.node().inputs[1]) != as_scalar(literal(x, neutral))) return {};
  if (pool.reducer == Reducer::mean &&
      !pool.count_padding) {  // Its divisor must count all the pads or none.
    if (geometry.before + geometry.after != Dims::filled(2 * geometry.rank(), 0)) return {};
    pool.count_padding = true;
    pool.count_overhang = false;
  }
  const std::optional<Window> window = absorb(pad, pool.window, geometry);
  if (!window) return {};
  pool.window = *window;
  return make(pool, {x});
}

/// Whether each output pixel mixes all the channels of its own input pixel, and no more.
bool is_pointwise_layer(Value y) {
  const Value x = y.node().inputs[0];
  const Value weights = y.node().inputs[1];
  const Geometry geometry = made_by<Convolution>(y)->geometry(x.shape(), weights.shape());
  return weights.shape()[1] == x.shape().back() &&
         (geometry.kernel + geometry.strides).product() == 1 && geometry.output == geometry.input;
}

/// (x * gate) W = x (gate * W), for a gate that is the same at every pixel of a sample.
Value gate_into_weights(Value y, Value x, Value gate) {
  const Shape& shape = x.shape();
  const Index pixels = shape.slice(1, x.rank() - 1).product();
  const Index filters = y.shape().back();
  const Shape one_pixel = with_rank({shape.back()}, x.rank());
  if (gate.constant() || with_rank(gate.shape(), x.rank()).with(0, 1) != one_pixel ||
      !is_pointwise_layer(y) || pixels < 4 * filters) {
    return {};
  }
  const Value matrix = transpose(reshape(y.node().inputs[1], {filters, shape.back()}), {1, 0});
  return reshape(
      make(MatMul{}, {reshape(x, {shape[0], pixels, shape.back()}),
                      matrix * reshape(gate, {gate.size() / shape.back(), shape.back(), 1})}),
      y.shape());
}

}  // namespace

Rules folding_rules() {
  const Pattern x;
  const Pattern y;
  const Pattern weights = any_constant();
  const Pattern scale = per_channel();
  const Pattern bias = per_channel();
  const Pattern shift = per_channel();
  const Pattern layer = either({any<Convolution>(x, weights), any<MatMul>(x, weights)});
  const Pattern biased = once(once(layer) + bias);
  const auto padded = any<Pad>(x, literal(x, 0));
  const auto padded_convolution = any<Convolution>(padded, y);
  const auto filled = any<Pad>(x, any_scalar());
  const auto padded_pool = any<Pool>(filled);
  const auto swapped = any<Transpose>(x);
  const Pattern shuffled = once(any<Reshape>(once(swapped)));
  const auto shuffled_convolution = any<Convolution>(shuffled, weights);
  return {
      // Together these three fold a batch norm, whose importer writes x * scale + shift.
      rule("scale-into-weights", once(layer) * scale,
           [=](const Match& m) { return scaled(m[layer], m[scale]); })
          .when([=](const Match& m) { return m.root().shape() == m[layer].shape(); }),
      rule("scale-before-bias", biased * scale, layer * scale + bias * scale),
      rule("merge-biases", biased + shift, layer + (bias + shift)),

      rule("pad-into-convolution", padded_convolution,
           [=](const Match& m) {
             const Convolution& old = m[padded_convolution];
             const auto window = absorb(m[padded], old.window,
                                        old.geometry(m.value_of(padded).shape(), m[y].shape()));
             return window ? make(Convolution{*window, old.groups}, {m[x], m[y]}) : Value();
           }),
      rule("pad-into-pool", padded_pool,
           [=](const Match& m) {
             return pad_into_pool(m[filled], m[padded_pool], m.value_of(filled));
           }),

      // The weights are fewer than the pixels, so it is cheaper to gate them.
      rule("squeeze-excite", any<Convolution>(once(x * y), weights),
           [=](const Match& m) { return gate_into_weights(m.root(), m[x], m[y]); })
          .when([=](const Match& m) {
            return m[x].shape() == m.root().node().inputs[0].shape() && m[x].dtype() == DType::f32;
          }),

      // Reading shuffled channels is reading the plain ones with weights that are shuffled back.
      rule("channel-shuffle", shuffled_convolution,
           [=](const Match& m) {
             const Shape& split = m[x].shape();  // [pixels..., groups, channels in each]
             const Index last = split.size() - 1;
             const Shape& filters = m[weights].shape();
             if (m[swapped].order != Dims::range(0, last - 1) + Dims{last, last - 1} ||
                 split.from(last - 1).product() != filters[1] ||
                 m[shuffled_convolution].groups != 1) {
               return Value();
             }
             const Value by_group = transpose(
                 reshape(m[weights],
                         {filters[0], split[last], split[last - 1], filters.from(2).product()}),
                 {0, 2, 1, 3});
             return make(m[shuffled_convolution],
                         {reshape(m[x], m[shuffled].shape()), reshape(by_group, filters)});
           }),
  };
}

}  // namespace bitmill

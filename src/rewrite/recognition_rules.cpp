#include <numbers>
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/product.h"
#include "ops/reduction.h"
#include "rewrite/rule.h"

namespace bitmill {
namespace {

float scalar_of(Value value) { return static_cast<float>(as_scalar(value).value()); }

/// x * f / 2, in any order.
Pattern half_product(const Pattern& x, const Pattern& f) {
  return either({x * f * 0.5, x * (f * 0.5), x * 0.5 * f});
}

Rules activation_rules() {
  using std::numbers::sqrt2;
  constexpr double kSlope = sqrt2 * std::numbers::inv_sqrtpi;
  const Pattern x = any_float32();
  const Pattern relu6 = clamp(x + 3, 0, 6);
  const Pattern cubic = either({(x + either({x * x * x * 0.044715, x * 0.044715 * x * x})) * kSlope,
                                x * kSlope * (x * 0.044715 * x + 1)});
  return {
      rule("swish", x * sigmoid(x), swish(x)),
      rule("gelu", half_product(x, error_function(either({x / sqrt2, x * (1 / sqrt2)})) + 1),
           gelu(x)),
      rule("tanh-gelu", half_product(x, hyperbolic_tangent(cubic) + 1), tanh_gelu(x)),
      rule("hard-swish",
           either({x * relu6 / 6, x * (relu6 / 6), x * relu6 * (1.0 / 6), x * (relu6 * (1.0 / 6)),
                   x * clamp(x * (1.0 / 6) + 0.5, 0, 1)}),
           hard_swish(x)),
  };
}

/// The first axis of a reduction of this kind, if it takes all the axes from there on.
std::optional<Index> row_start(const Match& match, const Any<Reduce>& part, Reducer reducer) {
  const Dims& axes = match[part].axes;
  const bool fits =
      match[part].reducer == reducer && axes == Dims::range(axes[0], match.value_of(part).rank());
  return fits ? std::optional(axes[0]) : std::nullopt;
}

Rules row_rules() {
  const Pattern x = any_float32();
  const Pattern epsilon = any_scalar();
  const Pattern gain = any_constant();
  const Pattern bias = any_constant();
  const auto over_x = any<Reduce>(x);
  const Pattern centred = x - over_x;
  const Pattern rows = either({centred, x});
  const auto mean_square = any<Reduce>(rows * rows);
  const Pattern size = square_root(mean_square + epsilon);
  const Pattern factor = either({1 / size * gain, 1 / size});
  const Pattern weights = exponential(centred);
  const auto total = any<Reduce>(weights);

  const auto normalized = [=](const Match& m) {
    const std::optional<Index> axis = row_start(m, mean_square, Reducer::mean);
    const bool centre = static_cast<bool>(m[centred]);
    if (!axis || (centre && row_start(m, over_x, Reducer::mean) != axis)) return Value();
    return make(NormalizeFrom{*axis, {scalar_of(m[epsilon]), centre}}, {m[x]});
  };
  return {
      // Layer norm, or without the centring RMS norm.
      rule("normalize", either({rows / size, rows * (1 / size)}), normalized),
      // The same as TensorFlow writes it.
      rule("normalize-by-moments", x * factor + (bias - over_x * factor),
           [=](const Match& m) {
             const Value y = m[centred] ? normalized(m) : Value();
             return y ? (m[gain] ? y * m[gain] : y) + m[bias] : y;
           }),
      rule("softmax", weights / total,
           [=](const Match& m) {
             const std::optional<Index> axis = row_start(m, over_x, Reducer::max);
             return axis && row_start(m, total, Reducer::sum) == axis
                        ? make(SoftmaxAlong{*axis, true}, {m[x]})
                        : Value();
           }),
  };
}

/// Exporters write a group norm as a norm of rows [N, groups, rest], with channels first. Done on
/// the channels where they lie, it needs no transpose.
Rules group_norm_rules() {
  const Pattern x;
  const auto channels_first = any<Transpose>(x);
  const auto rows = any<Reshape>(channels_first);
  const auto columns = any<Transpose>(rows);
  const auto by_rows = any<Normalize>(rows);
  const auto by_columns = any<GroupNorm>(columns);
  const auto whole = any<GroupNorm>(x);
  const auto in_groups = [=](const Match& m, Index groups, float epsilon) {
    const Shape& grouped = m.value_of(rows).shape();
    const Shape& pixels = m[x].shape();
    const Index rank = pixels.size();
    const bool fits = grouped.size() == 3 && rank >= 3 && grouped[0] == pixels[0] &&
                      pixels.back() % groups == 0 &&
                      m[channels_first].order == Dims{0, rank - 1} + Dims::range(1, rank - 1);
    return fits ? reshape(
                      transpose(make(GroupNorm{groups, epsilon}, {m[x]}), m[channels_first].order),
                      grouped)
                : Value();
  };
  return {
      rule("group-norm", by_rows,
           [=](const Match& m) {
             return in_groups(m, with_rank(m.root().shape(), 2)[1], m[by_rows].epsilon);
           })
          .when([=](const Match& m) { return m[by_rows].centre; }),
      rule("group-norm-from-instance-norm", by_columns,
           [=](const Match& m) {
             const Value y = in_groups(m, m.root().shape().back(), m[by_columns].epsilon);
             return y ? transpose(y, {0, 2, 1}) : y;
           })
          .when([=](const Match& m) {
            return m[by_columns].groups == 0 && m[columns].order == Dims{0, 2, 1};
          }),
      rule("group-norm-as-reductions", whole,
           [=](const Match& m) { return m[whole].expand(m[x]); }),
  };
}

Rule attention_rule() {
  const Pattern queries;
  const Pattern keys;
  const Pattern values;
  const Pattern mask;
  const Pattern kept;
  const Pattern hidden;
  const Pattern factor = any_scalar();
  const Pattern divisor = any_scalar();
  const Pattern fill = any_scalar();
  const Pattern product = once(make(MatMul{}, {queries, keys}));
  const Pattern scaled = either({once(product * factor), once(product / divisor), product});
  const Pattern scores =
      either({once(blend(kept, scaled, fill)), once(blend(hidden, fill, scaled)), scaled});
  const Pattern weights = once(make(Softmax{}, {either({once(scores + mask), scores})}));
  const Pattern guarded = once(nan_to_zero(weights));
  return rule(
      "attention", make(MatMul{}, {either({guarded, weights}), values}), [=](const Match& m) {
        if (m[weights].shape() != m[product].shape()) return Value();
        Attention op{1, static_cast<bool>(m[guarded]), m[fill] ? scalar_of(m[fill]) : 0};
        if (m[factor]) op.scale = scalar_of(m[factor]);
        if (m[divisor]) op.scale = 1 / scalar_of(m[divisor]);
        return make(op,
                    {m[queries], m[keys], m[values], m[mask], m[hidden] ? 1 - m[hidden] : m[kept]});
      });
}

}  // namespace

Rules recognition_rules() {
  Rules rules;
  for (const Rules& some :
       {activation_rules(), row_rules(), group_norm_rules(), Rules{attention_rule()}}) {
    rules.insert(rules.end(), some.begin(), some.end());
  }
  return rules;
}

}  // namespace bitmill

#include <numbers>

#include "ops/normalization.h"
#include "ops/product.h"
#include "ops/reduction.h"
#include "rewrite/rule.h"

namespace bitmill {
namespace {

Pattern any_float32() {
  return such_that([](Value value) { return value.dtype() == DType::f32; });
}

float scalar_of(Value value) { return static_cast<float>(as_scalar(value).value()); }

Rules activation_rules() {
  using std::numbers::sqrt2;
  const Pattern x = any_float32();
  const Pattern twice_phi = error_function(either({x / sqrt2, x * (1 / sqrt2)})) + 1;
  const Pattern relu6 = clamp(x + 3, 0, 6);
  return {
      rule("swish", x * sigmoid(x), swish(x)),
      rule("gelu", either({x * twice_phi * 0.5, x * (twice_phi * 0.5), x * 0.5 * twice_phi}),
           gelu(x)),
      rule("hard-swish",
           either({x * relu6 / 6, x * (relu6 / 6), x * clamp(x * (1.0 / 6) + 0.5, 0, 1)}),
           hard_swish(x)),
      rule("nan-to-zero", where(is_nan(x), 0, x), nan_to_zero(x)),
  };
}

bool is_row_mean(const Match& match, const Any<Reduce>& part) {
  const Value value = match.value_of(part);
  return match[part].reducer == Reducer::mean && match[part].axes == Dims{value.rank() - 1};
}

/// x / sqrt(mean(x^2) + epsilon), where x may be centred first.
Rule normalize_rule() {
  const Pattern x = any_float32();
  const Pattern uncentred;
  const Pattern epsilon = any_scalar();
  const auto mean = any<Reduce>(uncentred);
  const Pattern rows = either({uncentred - mean, x});
  const auto mean_square = any<Reduce>(rows * rows);
  const Pattern size = square_root(mean_square + epsilon);
  return rule("normalize", either({rows / size, rows * (1 / size)}), [=](const Match& m) {
    const bool centre = static_cast<bool>(m[uncentred]);
    if (!is_row_mean(m, mean_square) || m[rows].dtype() != DType::f32) return Value();
    if (centre && !is_row_mean(m, mean)) return Value();
    return make(Normalize{scalar_of(m[epsilon]), centre}, {centre ? m[uncentred] : m[x]});
  });
}

Rule attention_rule() {
  const Pattern queries;
  const Pattern keys;
  const Pattern values;
  const Pattern mask;
  const Pattern factor = any_scalar();
  const Pattern divisor = any_scalar();
  const Pattern product = once(make(MatMul{}, {queries, keys}));
  const Pattern scores = either({once(product * factor), once(product / divisor), product});
  const Pattern weights = once(make(Softmax{}, {either({once(scores + mask), scores})}));
  const Pattern guarded = once(nan_to_zero(weights));
  return rule("attention", make(MatMul{}, {either({guarded, weights}), values}),
              [=](const Match& m) {
                if (m[weights].shape() != m[product].shape()) return Value();
                float scale = 1;
                if (m[factor]) scale = scalar_of(m[factor]);
                if (m[divisor]) scale = 1 / scalar_of(m[divisor]);
                return make(Attention{scale, static_cast<bool>(m[guarded])},
                            {m[queries], m[keys], m[values], m[mask]});
              });
}

}  // namespace

Rules recognition_rules() {
  Rules rules = activation_rules();
  rules.push_back(normalize_rule());
  rules.push_back(attention_rule());
  return rules;
}

}  // namespace bitmill

#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "rewrite/rule.h"

namespace bitmill {
namespace {

/// A scalar constant that is not NaN.
Pattern any_bound() {
  return such_that([](Value value) { return !std::isnan(as_scalar(value).value_or(math::kNaN)); });
}

/// Whether every value of one type is also a value of the other.
bool fits_exactly(DType from, DType to) {
  if (from == DType::boolean || to == DType::boolean) return from == DType::boolean;
  if (is_float(to)) return size_of(from) < size_of(to);
  const bool is_signed = from >= DType::i8;
  return !is_float(from) && size_of(from) < size_of(to) && (!is_signed || to >= DType::i8);
}

/// The scalar that all the elements of a small constant equal; or else `x` itself. A plain
/// vector stays, since kernels take a bias in that form.
Value as_uniform(Value x) {
  if (!x.constant() || x.size() > Constant::kSmall || with_rank(x.shape(), 1).back() == x.size()) {
    return x;
  }
  const Tensor elements = x.constant()->load();
  const std::span<std::byte> bytes = elements.bytes();
  const bool is_uniform =
      std::equal(bytes.begin() + size_of(x.dtype()), bytes.end(), bytes.begin());
  return is_uniform ? x.graph().constant(copy_view(elements, Layout())) : x;
}

Value with_scalars(Value y) {
  Values operands = y.node().inputs;
  std::ranges::transform(operands, operands.begin(), as_uniform);
  return operands == y.node().inputs ? Value() : make(y.node().op, operands);
}

/// Float32 has no narrower lanes for bools, so inside a group a condition is a float 0 or 1.
Rules mask_rules() {
  const Pattern x = any_float32();
  const Pattern y;
  const Pattern p;
  const Pattern q;
  const auto as_mask = [](const Pattern& condition) {
    return make(Convert{DType::f32}, {condition});
  };
  return {
      rule("nan-to-zero", where(is_nan(x), 0, x), nan_to_zero(x)),
      rule("select-as-blend", where(p, x, y), blend(as_mask(p), x, y)),
      rule("less-as-mask", as_mask(less(x, y)), function_of<fn::LessMask>(x, y)),
      rule("less-equal-as-mask", as_mask(less_equal(x, y)),
           function_of<fn::LessMask>(x, y) + function_of<fn::EqualMask>(x, y)),
      rule("equal-as-mask", as_mask(equal(x, y)), function_of<fn::EqualMask>(x, y)),
      rule("not-as-mask", as_mask(logical_not(p)), 1 - as_mask(p)),
      rule("and-as-mask", as_mask(function_of<fn::And>(p, q)), as_mask(p) * as_mask(q)),
      rule("or-as-mask", as_mask(function_of<fn::Or>(p, q)), maximum(as_mask(p), as_mask(q))),
  };
}

}  // namespace

Rules arithmetic_rules() {
  const Pattern x;
  const Pattern real = such_that([](Value value) { return is_float(value.dtype()); });
  const Pattern low = any_bound();
  const Pattern high = any_bound();
  const Pattern inner_low = any_bound();
  const Pattern inner_high = any_bound();
  const Pattern number = any_scalar();
  const auto widened = any<Convert>(x);
  const auto converted_twice = any<Convert>(widened);
  const auto sum = any<Reduce>(real);
  const auto gather_one = any<Gather>(x, number);
  Rules rules = {
      rule("uniform-constant-as-scalar", any_pointwise(), with_scalars),
      rule("drop-times-one", x * 1, x),
      rule("drop-divide-by-one", x / 1, x),
      rule("square", power(x, 2), x * x),
      rule("cube", power(x, 3), x * x * x),
      rule("square-root", power(real, 0.5), square_root(real)),
      rule("inverse-square-root", power(real, -0.5), 1 / square_root(real)),
      rule("reciprocal", power(real, -1), 1 / real),

      rule("maximum-as-clamp", maximum(x, low), clamp(x, low, math::kInfinity)),
      rule("minimum-as-clamp", minimum(x, high), clamp(x, -math::kInfinity, high)),
      rule("merge-clamps", clamp(once(clamp(x, inner_low, inner_high)), low, high),
           clamp(x, clamp(inner_low, low, high), clamp(inner_high, low, high))),

      // An integer wraps into a narrower one, but saturates if it has become a float on the way.
      rule("merge-conversions", converted_twice,
           [=](const Match& m) { return convert(m[x], m.root().dtype()); })
          .when([=](const Match& m) {
            const DType from = m[x].dtype();
            const DType to = m.root().dtype();
            return fits_exactly(from, m[widened].to) && !m[converted_twice].is_implied &&
                   (is_float(from) == is_float(m[widened].to) || is_float(to) || to == from);
          }),

      rule("sum-as-mean", once(sum) / number,
           [=](const Match& m) { return reduce(Reducer::mean, m[real], m[sum].axes); })
          .when([=](const Match& m) {
            return m[sum].reducer == Reducer::sum &&
                   as_scalar(m[number]) == m[real].shape().pick(m[sum].axes).product();
          }),

      // A slice is a view, and costs nothing. An index out of range stays, to fail when it runs.
      rule("gather-one-as-slice", gather_one,
           [=](const Match& m) {
             const Index axis = resolve_axis(m[gather_one].axis, m[x].rank());
             const Index extent = m[x].shape()[axis];
             const Index at = to_integer(m[number]);
             if (at < -extent || at >= extent) return Value();
             return reshape(slice(m[x], axis, at < 0 ? at + extent : at, 1), m.root().shape());
           }),
  };
  std::ranges::move(mask_rules(), std::back_inserter(rules));
  return rules;
}

}  // namespace bitmill

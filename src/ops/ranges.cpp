#include "ops/ranges.h"

#include <bit>
#include <map>

#include "core/dispatch.h"
#include "ops/codes.h"
#include "ops/cvm_boxes.h"
#include "ops/indexing.h"
#include "ops/notation.h"
#include "ops/reduction.h"
#include "ops/selection.h"

namespace bitmill {
namespace {

using Number = Bounds::Number;
using Operands = std::span<const Bounds>;

/// Beyond every type.
constexpr Number kHuge = Number{1} << 100;

Number times(Number a, Number b) {
  Number product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) == (b < 0) ? kHuge : -kHuge;
  return std::clamp(product, -kHuge, kHuge);
}

/// For a function that is monotonic in each operand while the other stays.
Bounds at_corners(const Bounds& a, const Bounds& b, auto&& function) {
  const auto [low, high] = std::minmax<Number>({function(a.low, b.low), function(a.low, b.high),
                                                function(a.high, b.low), function(a.high, b.high)});
  return {low, high};
}

Bounds product(const Bounds& a, const Bounds& b) { return at_corners(a, b, times); }
Bounds larger(const Bounds& a, const Bounds& b) {
  return {std::max(a.low, b.low), std::max(a.high, b.high)};
}
Bounds smaller(const Bounds& a, const Bounds& b) {
  return {std::min(a.low, b.low), std::min(a.high, b.high)};
}
Bounds sum(const Bounds& a, const Bounds& b) { return {a.low + b.low, a.high + b.high}; }

/// Of up to `count` terms or factors.
Bounds reduced(Reducer reducer, const Bounds& x, Number count) {
  if (reducer == Reducer::sum || reducer == Reducer::mean) return product(x, {0, count});
  if (reducer != Reducer::product) return x;
  Number size = 1;
  for (; count > 0 && x.size() > 1 && size < kHuge; --count) size = times(size, x.size());
  return {x.low < 0 ? -size : 0, size};
}

Bounds quotient(const Bounds& a, const Bounds& b) {
  return b.low > 0 || b.high < 0 ? at_corners(a, b, std::divides()) : Bounds::around_zero(a.size());
}

/// A negative count shifts every bit out.
Bounds counts(const Bounds& count) {
  return count.low < 0 ? Bounds{0, 100} : smaller(count, {100, 100});
}

using Rule = Bounds (*)(Operands);

template <class F>
std::pair<int, Rule> rule(Rule bounds) {
  return {Elementwise::of<F>().function, bounds};
}

const std::map<int, Rule> kFunctions = {
    rule<fn::Add>([](Operands x) { return sum(x[0], x[1]); }),
    rule<fn::Subtract>([](Operands x) { return at_corners(x[0], x[1], std::minus()); }),
    rule<fn::Multiply>([](Operands x) { return product(x[0], x[1]); }),
    rule<fn::Divide>([](Operands x) { return quotient(x[0], x[1]); }),
    rule<fn::Mod>(
        [](Operands x) { return Bounds::around_zero(std::min(x[0].size(), x[1].size())); }),
    rule<fn::FloorMod>([](Operands x) { return x[1] | Bounds{}; }),
    rule<fn::Power>([](Operands x) { return reduced(Reducer::product, x[0], x[1].size()); }),
    rule<fn::Maximum>([](Operands x) { return larger(x[0], x[1]); }),
    rule<fn::Minimum>([](Operands x) { return smaller(x[0], x[1]); }),
    rule<fn::Clamp>([](Operands x) { return smaller(larger(x[0], x[1]), x[2]); }),
    rule<fn::Negative>([](Operands x) {
      return Bounds{-x[0].high, -x[0].low};
    }),
    rule<fn::Abs>([](Operands x) {
      return Bounds{0, x[0].size()};
    }),
    rule<fn::Sign>([](Operands /*x*/) {
      return Bounds{-1, 1};
    }),
    rule<fn::WholeRoot>([](Operands x) {
      const auto root = [](Number y) {
        return fn::WholeRoot::apply<std::uint64_t>(std::max<Number>(y, 0));
      };
      return Bounds{root(x[0].low), root(x[0].high)};
    }),
    rule<fn::BitwiseAnd>([](Operands x) {
      const Bounds both = x[0] | x[1];
      return x[1].low >= 0 ? Bounds{0, x[1].high} : Bounds{-2 * both.size(), both.size()};
    }),
    rule<fn::ShiftLeft>([](Operands x) {
      return at_corners(x[0], counts(x[1]),
                        [](Number a, Number count) { return times(a, Number{1} << count); });
    }),
    rule<fn::ShiftRight>([](Operands x) {
      return at_corners(x[0], counts(x[1]), [](Number a, Number count) { return a >> count; });
    }),
    rule<fn::MultiplyHigh>([](Operands x) {
      return at_corners(x[0], x[1], [](Number a, Number b) { return (a * b + (1 << 30)) >> 31; });
    }),
    rule<fn::Quantize>([](Operands x) {
      return smaller(larger(sum(x[0], x[1]), {}), {255, 255});
    }),
};

}  // namespace

Bounds Bounds::of(const Tensor& tensor) {
  return dispatch(tensor.dtype(), [&]<class T>(Tag<T>) {
    if constexpr (std::is_integral_v<T>) {
      if (tensor.size() > 0) {
        const auto [low, high] = std::ranges::minmax(tensor.values<T>());
        return Bounds{low, high};
      }
    }
    return Bounds{};
  });
}

Bounds Bounds::of(DType dtype) {
  return dispatch(dtype, []<class T>(Tag<T>) {
    if constexpr (std::is_integral_v<T>) {
      return Bounds{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
    } else {
      return around_zero(kHuge);
    }
  });
}

Bounds Ranges::of(Value value) {
  catch_up();
  return known(value);
}

void Ranges::require_no_overflow() {
  catch_up();
  if (first_overflow_) throw Error(*first_overflow_);
}

Bounds Ranges::known(Value value) {
  if (const auto found = known_.find(value.id()); found != known_.end()) return found->second;
  if (!value.constant() || is_float(value.dtype())) return Bounds::of(value.dtype());
  const auto [op, inputs] = making_of(value);  // Weights are read as they are stored.
  const bool keeps_values =
      op.is_view() || (op == Convert{DType::i32} && is_code(inputs[0].dtype()));
  return known_[value.id()] =
             keeps_values ? known(inputs[0]) : Bounds::of(value.constant()->load());
}

void Ranges::catch_up() {
  for (; visited_ < graph_.nodes().size(); ++visited_) {
    Node& node = graph_.nodes()[visited_];
    for (int i = 0; !node.is_leaf() && i < std::ssize(node.types); ++i) {
      const Value result = node.result(i);
      if (is_float(result.dtype()) || result.dtype() == DType::boolean) continue;
      const std::optional<Bounds> bounds = exact_bounds(node.op, node.inputs, result);
      if (bounds && bounds->within(Bounds::of(result.dtype()))) {
        known_[result.id()] = *bounds;
      } else if (!first_overflow_) {
        const std::string reach =
            bounds ? fmt::format("it may reach {:.3g}", static_cast<double>(bounds->size()))
                   : "it has no known bounds";
        first_overflow_ =
            Error(Error::Kind::invalid,
                  fmt::format("{} could overflow {}: {}", node.op.label(), result.dtype(), reach))
                .within(describe(node.origin));
      }
    }
  }
}

std::optional<Bounds> Ranges::exact_bounds(const Op& op, const Values& inputs, Value result) {
  const Bounds type = Bounds::of(result.dtype());
  const auto hull = [&](std::span<const Value> values) {
    Bounds all = known(values[0]);
    for (const Value value : values) all = all | known(value);
    return all;
  };
  const bool is_position = op.as<ArgExtreme>() != nullptr || op.as<SearchSorted>() != nullptr ||
                           (op.as<TopK>() != nullptr && result != result.node().result());
  if (is_position) return Bounds{0, inputs[0].size()};
  if (is_float(inputs[0].dtype())) return type;  // Floats saturate.
  if (const auto* function = op.as<Elementwise>()) {
    if (!kFunctions.contains(function->function)) return std::nullopt;
    std::vector<Bounds> operands;
    for (const Value input : inputs) operands.push_back(known(input));
    return kFunctions.at(function->function)(operands);
  }
  if (const std::size_t picked = op.picked_inputs(inputs.size())) {
    return hull(std::span(inputs).first(picked));
  }
  if (op.as<Select>() != nullptr) return hull(std::span(inputs).last(2));
  if (op.as<Convert>() != nullptr || op.as<GatherND>() != nullptr ||
      op.as<GatherElements>() != nullptr || op.as<TopK>() != nullptr) {
    return known(inputs[0]);
  }
  if (op.as<Lookup>() != nullptr || op.as<FlipSign>() != nullptr) return type;
  if (op.as<ValidRows>() != nullptr && result == result.node().result()) {
    return Bounds{0, inputs[0].shape()[1]};
  }
  if (op.as<ValidRows>() != nullptr || op.as<WholeSuppression>() != nullptr) {
    return known(inputs[0]) | Bounds{-1, -1};
  }
  return bounds_of_sums(op, inputs, result);
}

// A range holds every partial sum too, so their order does not matter.
std::optional<Bounds> Ranges::bounds_of_sums(const Op& op, const Values& inputs, Value result) {
  const Bounds x = known(inputs[0]);
  const Index terms = inputs[0].size() / result.size();
  if (const auto* reduce = op.as<Reduce>()) return reduced(reduce->reducer, x, terms);
  if (op.as<IntegerSum>() != nullptr) return reduced(Reducer::sum, x, terms);
  if (const auto* pool = op.as<Pool>()) return reduced(pool->reducer, x, pool->kernel.product());
  if (const auto* running = op.as<Accumulate>()) {
    return reduced(running->reducer, x | Bounds{}, result.size());
  }
  const auto of_products = [&](const Bounds& a, const Bounds& b) {
    return reduced(Reducer::sum, product(a, b), op.macs(inputs, {1}));
  };
  if (is_integer_layer(op)) {
    if (inputs[4]) return Bounds::of(result.dtype());
    return of_products(at_corners(x, known(inputs[2]), std::minus()),
                       at_corners(known(inputs[1]), known(inputs[3]), std::minus()));
  }
  if (op.as<Convolution>() == nullptr && op.as<MatMul>() == nullptr) return std::nullopt;
  return of_products(x, known(inputs[1]));
}

}  // namespace bitmill

// Every rule on a graph where it must fire, and some on graphs where they must not. Either way, the
// plain evaluator must give the same results before and after.
#include <gtest/gtest.h>

#include <numbers>
#include <random>

#include "ops/convolution.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/product.h"
#include "ops/reduction.h"
#include "ops/resize.h"
#include "plan/builder.h"
#include "plan/executor.h"
#include "rewrite/rewrite.h"

namespace bitmill {
namespace {

Tensor noise(const Shape& shape) {
  static std::mt19937 random(1);
  Tensor tensor({DType::f32, shape});
  for (float& value : tensor.values<float>()) value = std::normal_distribution<float>()(random);
  return tensor;
}

Value weights(Value beside, const Shape& shape) { return beside.graph().constant(noise(shape)); }
Value convolve(Value x) {
  return make(Convolution{}, {x, weights(x, {6, x.shape().back(), 2, 2})});
}
Value turned(Value x) { return transpose(x, {0, 3, 1, 2}); }
Value row_mean(Value x) { return reduce(Reducer::mean, x, {-1}); }
Value scores(Value x) { return make(MatMul{}, {x, transpose(x, {0, 1, 3, 2})}); }
Value attend(Value scores, Value x) { return make(MatMul{}, {make(Softmax{}, {scores}), x}); }
Value pad_by(Value x, const Dims& amounts, double fill) {
  return pad(x, amounts, amounts, literal(x, fill));
}

/// Builds a result from an input shaped [2, 3, 4, 5].
struct Example {
  std::string_view rule;
  Value (*build)(Value x);
};

const Example kFiring[] = {
    {"drop-times-one", [](Value x) { return 1 * x; }},
    {"drop-divide-by-one", [](Value x) { return x / 1; }},
    {"square", [](Value x) { return power(x, 2); }},
    {"cube", [](Value x) { return power(x, 3); }},
    {"square-root", [](Value x) { return power(absolute(x), 0.5); }},
    {"scale-into-convolution", [](Value x) { return weights(x, {6}) * convolve(x); }},
    {"scale-before-bias", [](Value x) { return (convolve(x) + weights(x, {6})) * 3; }},
    {"merge-biases",
     [](Value x) {
       return convolve(x) + weights(x, {6}) + weights(x, {1, 6});
     }},
    {"pad-into-convolution",
     [](Value x) {
       return convolve(pad_by(x, {0, 1, 2, 0}, 0));
     }},
    {"gather-one-as-slice",
     [](Value x) {
       return make(Gather{2}, {x, integers(x, {-1})});
     }},
    {"swish", [](Value x) { return sigmoid(x) * x; }},
    {"gelu", [](Value x) { return 0.5 * x * (1 + error_function(x / std::numbers::sqrt2)); }},
    {"hard-swish", [](Value x) { return x * clamp(x + 3, 0, 6) / 6; }},
    {"nan-to-zero",
     [](Value x) {
       const Value y = logarithm(x);
       return where(is_nan(y), 0, y);
     }},
    {"normalize", [](Value x) { return x * (1 / square_root(row_mean(x * x) + 0.1)); }},
    {"normalize",
     [](Value x) {
       const Value y = x - row_mean(x);
       return y / square_root(row_mean(y * y) + 0.1);
     }},
    {"attention", [](Value x) { return attend(weights(x, {4}) + scores(x) / 3, x); }},
    {"merge-reshapes",
     [](Value x) {
       return reshape(reshape(x, {6, 20}), {120});
     }},
    {"merge-transposes",
     [](Value x) {
       return transpose(turned(x), {1, 0, 3, 2});
     }},
    {"transpose-as-reshape", [](Value x) { return turned(row_mean(x)); }},
    {"drop-lone-concat", [](Value x) { return make(Concat{1}, {x}); }},
    {"sink-reshape-past-pointwise",
     [](Value x) {
       return reshape(x, {6, 20}) + weights(x, {6, 1});
     }},
    {"sink-transpose-past-pointwise",
     [](Value x) {
       return turned(x) - weights(x, {5, 1, 4});
     }},
    {"sink-transpose-past-concat",
     [](Value x) {
       return make(Concat{1}, {turned(x), turned(-x)});
     }},
    {"sink-transpose-past-reshape",
     [](Value x) {
       return reshape(turned(x), {2, 5, 12});
     }},
    {"sink-transpose-past-reduce",
     [](Value x) {
       return reduce(Reducer::sum, turned(x), {1, 2});
     }},
    {"sink-transpose-past-slice", [](Value x) { return slice(turned(x), 1, 4, 2, -3); }},
    {"sink-transpose-past-pad",
     [](Value x) {
       return pad_by(turned(x), {0, 1, 2, 3}, 7);
     }},
    {"sink-transpose-past-gather",
     [](Value x) {
       return make(Gather{1}, {turned(x), integers(x, {4, 0})});
     }},
    {"sink-transpose-past-resample",
     [](Value x) {
       return make(Resize{Resize::Filter::linear},
                   {turned(x), {}, integers(x, {2, 5, 7, 4}), {}, {}});
     }},
};

const Example kHeldBack[] = {
    {"drop-times-one", [](Value x) { return x * 1.0001; }},
    {"drop-times-one",
     [](Value x) {
       return x * reshape(literal(x, 1), {1, 1, 1, 1, 1});
     }},
    {"scale-into-convolution",
     [](Value x) {
       return convolve(x) * weights(x, {3, 1});
     }},
    {"scale-into-convolution",
     [](Value x) {
       const Value y = convolve(x);
       return y * 2 - y;
     }},
    {"pad-into-convolution",
     [](Value x) {
       return convolve(pad_by(x, {0, 1, 1, 0}, 1));
     }},
    {"pad-into-convolution",
     [](Value x) {
       return convolve(pad_by(x, {0, 0, 0, 1}, 0));
     }},
    {"swish", [](Value x) { return x * sigmoid(-x); }},
    {"normalize", [](Value x) { return x / square_root(reduce(Reducer::mean, x * x, {1}) + 1); }},
    {"attention",
     [](Value x) {
       return attend(scores(x) + weights(x, {2, 1, 1, 4, 4}), x);
     }},
    {"sink-transpose-past-reshape",
     [](Value x) {
       return reshape(turned(x), {2, 15, 4});
     }},
    {"sink-transpose-past-pointwise",
     [](Value x) {
       return turned(x) + reshape(x, {2, 5, 3, 4});
     }},
};

Tensor evaluate(const Graph& graph, const Tensor& input) {
  Weights store;
  const Plan plan = PlanBuilder::build(graph, leave_unfused(graph), Backend(), store, 1);
  return Executor(1).run(plan, {&input, 1})[0];
}

/// Rewrites the example, checks its result, and says whether its rule fired.
bool fires(const Example& example) {
  Graph graph;
  const Tensor input = noise({2, 3, 4, 5});
  graph.outputs = {example.build(graph.input(input.type()))};
  const Tensor before = evaluate(graph, input);
  const bool fired = rewrite(graph).contains(example.rule);
  const Tensor after = evaluate(graph, input);
  EXPECT_EQ(after.type(), before.type()) << example.rule;
  for (Index i = 0; i < before.size(); ++i) {
    const float wanted = before.data<float>()[i];
    EXPECT_NEAR(after.data<float>()[i], wanted, 1e-5 * (1 + std::abs(wanted))) << example.rule;
  }
  return fired;
}

TEST(Rules, EachHasAnExample) {
  for (const Rule& rule : all_rules()) {
    EXPECT_GT(std::ranges::count(kFiring, rule.name, &Example::rule), 0) << rule.name;
  }
}

TEST(Rules, FireAndKeepTheResult) {
  for (const Example& example : kFiring) EXPECT_TRUE(fires(example)) << example.rule;
}

TEST(Rules, HoldBackWhenAPreconditionFails) {
  for (const Example& example : kHeldBack) EXPECT_FALSE(fires(example)) << example.rule;
}

TEST(Rules, ThatUndoEachOtherStillEnd) {
  Graph graph;
  graph.outputs = {sigmoid(graph.input(TensorType{DType::f32, {4}}))};
  const Pattern x;
  const auto fired =
      rewrite(graph, {rule("to", sigmoid(x), gelu(x)), rule("fro", gelu(x), sigmoid(x))});
  EXPECT_GT(fired.at("fro"), 100);
}

TEST(Rules, EqualComputationsMerge) {
  Graph graph;
  const Value x = graph.input(TensorType{DType::f32, {4}});
  graph.outputs = {sigmoid(x + 2), sigmoid(x + 2), sigmoid(x + 3)};
  rewrite(graph);
  EXPECT_EQ(graph.outputs[0], graph.outputs[1]);
  EXPECT_NE(graph.outputs[0], graph.outputs[2]);
}

}  // namespace
}  // namespace bitmill

#include "fuse/fuse.h"

#include <gtest/gtest.h>

#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/notation.h"
#include "ops/product.h"
#include "ops/reduction.h"

namespace bitmill {
namespace {

class Fusion : public testing::Test {
 protected:
  Value square(Value y) const { return make(MatMul{}, {y, y}); }
  std::vector<Group> groups_for(const Values& outputs) {
    graph.outputs = outputs;
    return fuse(graph);
  }

  Graph graph;
  const Value x = graph.input(TensorType{DType::f32, {4, 4}});
};

TEST_F(Fusion, AGroupSaysWhyItRefuses) {
  const Value product = square(x);
  const Group group = Group::of(product.node());
  EXPECT_EQ(group.root, &product.node());
  EXPECT_EQ(group.refuses(sigmoid(product).node()), Refusal::none);
  EXPECT_EQ(group.refuses(square(product).node()), Refusal::second_root);
  EXPECT_EQ(group.refuses(is_nan(product).node()), Refusal::unfusable);
  EXPECT_EQ(group.refuses((product + broadcast(x, {2, 4, 4})).node()), Refusal::other_shape);

  const Value view = reshape(x, {16});
  EXPECT_EQ(Group::of(view.node()).refuses(sigmoid(view).node()), Refusal::follows_unfusable);
  const Value simple = sigmoid(x);
  EXPECT_EQ(Group::of(simple.node()).refuses(square(simple).node()), Refusal::reads_in_place);
  EXPECT_EQ(Group::of(simple.node()).refuses(make(Softmax{}, {simple}).node()), Refusal::none);
}

TEST_F(Fusion, AGroupHasALimit) {
  Value y = x;
  for (std::size_t i = 0; i <= kMaxSimpleOperators; ++i) y = sigmoid(y);
  const std::vector<Group> groups = groups_for({y});
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(groups[0].epilogue.size(), kMaxSimpleOperators);
  EXPECT_EQ(groups[1].apart_because, Refusal::too_large);
}

TEST_F(Fusion, BranchesMeetInOneGroupWithSeveralOutputs) {
  const Value left = sigmoid(square(x));
  const Value right = -absolute(x * 3);
  const Value y = left * right + exponential(x) * x;
  const std::vector<Group> groups = groups_for({y, right});
  ASSERT_EQ(groups.size(), 1);
  EXPECT_EQ(groups[0].outputs, (Values{right, y}));
}

TEST_F(Fusion, ProducersJoinAReduction) {
  const Value gap = x - 1;
  const Value total = square_root(reduce(Reducer::sum, gap * gap, {1}));
  const std::vector<Group> groups = groups_for({gap / total});
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(groups[0].prologue->epilogue.size(), 2);
  EXPECT_EQ(groups[0].prologue->outputs, Values{gap});
  EXPECT_EQ(groups[0].outputs, Values{total});
}

TEST_F(Fusion, NoGroupWaitsForItsOwnReader) {
  const Value early = sigmoid(x);
  EXPECT_EQ(groups_for({early + square(early)}).size(), 2);
}

}  // namespace
}  // namespace bitmill

#include "core/layout.h"

#include <gtest/gtest.h>

#include <random>

#include "bitmill/error.h"

namespace bitmill {
namespace {

std::vector<Index> offsets(const Layout& layout) {
  std::vector<Index> all;
  for_each_index(layout.shape, [&](const Dims& index) {
    all.push_back(layout.offset + dot(index, layout.strides));
  });
  return all;
}

/// A dense layout after a random broadcast, slice and transpose.
Layout random_layout(std::mt19937& random) {
  const auto below = [&](Index count) { return static_cast<Index>(random() % count); };
  Shape shape{1 + below(4), 1 + below(6), 1 + below(2), 1 + below(6)};
  Layout layout = Layout::dense(shape.with(below(4), 1)).broadcast_to(shape);
  if (below(2) == 0) layout = layout.sliced(1, shape[1] - 1, (shape[1] + 1) / 2, -2);
  Dims order = Dims::range(0, 4);
  if (below(2) == 0) std::shuffle(order.begin(), order.end(), random);
  return layout.pick(order);
}

Shape random_factors(Index size, std::mt19937& random) {
  Shape shape;
  for (int i = 0; i < 3; ++i) {
    const Index factor = std::gcd(size, static_cast<Index>(1 + random() % 12));
    shape.push_back(factor);
    size /= factor;
  }
  return shape + Shape{size};
}

TEST(Layout, CoalescingKeepsTheElements) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const Layout original = random_layout(random);
    std::array layouts = {original, Layout::dense(original.shape)};
    coalesce(layouts);
    ASSERT_EQ(offsets(layouts[0]), offsets(original));
    ASSERT_TRUE(layouts[1].is_dense());
    ASSERT_EQ(original.offset_of(original.shape.product() - 1), offsets(original).back());
  }
}

TEST(Layout, ReshapesExactlyWhenStridesCan) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 5000; ++trial) {
    const Layout original = random_layout(random);
    const std::vector<Index> wanted = offsets(original);
    const Shape shape = random_factors(original.shape.product(), random);

    // The only strides that could do are the first steps along each axis.
    Layout only = Layout::dense(shape);
    only.offset = original.offset;
    for (Index axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] > 1) only.strides[axis] = wanted[only.strides[axis]] - wanted[0];
    }
    const std::optional<Layout> reshaped = original.reshaped(shape);
    ASSERT_EQ(reshaped.has_value(), offsets(only) == wanted);
    ASSERT_EQ(offsets(reshaped.value_or(original)), wanted);
  }
}

TEST(Tensor, RefusesSizesPastTheLimits) {
  EXPECT_THROW(Tensor({DType::f32, {1 << 20, 1 << 20}}), Error);
  EXPECT_THROW(Tensor({DType::u8, {Index{1} << 62, 8, 0}}), Error);
  EXPECT_THROW(Tensor({DType::f32, {-1}}), Error);
  EXPECT_THROW(Dims::filled(kMaxRank + 1, 1), Error);
}

}  // namespace
}  // namespace bitmill

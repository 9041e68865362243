#include <gtest/gtest.h>

#include <atomic>
#include <random>

#include "ops/notation.h"
#include "plan/arena.h"
#include "plan/executor.h"
#include "plan/weights.h"

namespace bitmill {
namespace {

TEST(Arena, TenantsThatMeetNeverOverlap) {
  std::mt19937 random(1);
  std::vector<Tenant> tenants;
  for (Index time = 0; time < 600; time += static_cast<Index>(random() % 2)) {
    tenants.push_back(
        {static_cast<Index>(random() % 5000), time, time + static_cast<Index>(random() % 9)});
  }
  const Index size = assign_offsets(tenants);
  for (const Tenant& a : tenants) {
    ASSERT_LE(a.offset + a.bytes, size);
    for (const Tenant& b : tenants) {
      if (&a == &b || a.last < b.first || b.last < a.first) continue;
      ASSERT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
    }
  }
}

TEST(Arena, AChainNeedsRoomForTwo) {
  std::vector<Tenant> tenants;
  for (Index time = 0; time < 100; ++time) tenants.push_back({1024, time, time + 1});
  EXPECT_EQ(assign_offsets(tenants), 2048);
}

TEST(Executor, RunsEachTaskOnceAndStepsInOrder) {
  std::atomic<Index> done = 0;
  std::atomic<int> out_of_order = 0;
  std::vector<std::atomic<int>> runs(2000);
  Plan plan;
  Index total = 0;
  for (Index tasks = 1; tasks < 60; total += tasks++) {
    plan.steps.push_back({"count", tasks, [&, first = total](const Frame&, Index task) {
                            out_of_order += done < first ? 1 : 0;
                            ++runs[first + task];
                            ++done;
                          }});
  }
  for (const int threads : {1, 2, 5}) {
    Executor executor(threads);
    for (int repeat = 0; repeat < 100; ++repeat, done = 0) executor.run(plan, {});
  }
  EXPECT_EQ(out_of_order, 0);
  for (Index task = 0; task < total; ++task) ASSERT_EQ(runs[task], 300);
}

TEST(Executor, ReportsAFailedTaskAndRunsAgain) {
  bool broken = true;
  std::atomic<int> later = 0;
  Plan plan;
  plan.steps.push_back({"fail",
                        8,
                        [&](const Frame&, Index task) { require(!broken || task != 6, "no"); },
                        {},
                        {std::make_shared<Origin>(Origin{"culprit", "Op"})}});
  plan.steps.push_back({"count", 8, [&](const Frame&, Index) { ++later; }});
  Executor executor(3);
  try {
    executor.run(plan, {});
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "node 'culprit' (Op): no");
  }
  EXPECT_EQ(later, 0);
  broken = false;
  executor.run(plan, {});
  EXPECT_EQ(later, 8);
}

TEST(Weights, ConstantsFoldedAlikeAreReadAndPackedOnce) {
  int reads = 0;
  const TensorType type{DType::f32, {1 << 16}};
  const ConstantPtr stored = Constant::stored(type, [&](Index, std::span<std::byte> bytes) {
    ++reads;
    std::ranges::fill(bytes, std::byte{0});
  });
  Weights weights;
  const auto pack_plus = [&](double addend) {
    Graph graph;
    return weights.packed(
        (graph.constant(stored) + addend).constant(), "first", {DType::f32, {1}},
        [](const void* plain, float* packed) { *packed = *static_cast<const float*>(plain); });
  };
  const auto two = pack_plus(2);
  EXPECT_EQ(pack_plus(2), two);
  EXPECT_EQ(reads, 1);
  EXPECT_EQ(*two->data<float>(), 2);
  EXPECT_EQ(*pack_plus(3)->data<float>(), 3);
}

}  // namespace
}  // namespace bitmill

// TopK. Once a row has shown k good elements, most of the rest cannot beat them, and a vector
// maximum over a block is enough to skip it.
#include "ops/ranking.h"
#include "cpu/lowering.h"
#include "ops/selection.h"

namespace bitmill::cpu {
namespace {

constexpr Index kBlock = 64;
constexpr Index kFew = 8;

/// For a few of a short row: each element sinks through the best so far, without a branch.
void select_few(std::span<const float> row, Index k, std::uint32_t flip, std::uint64_t* keys) {
  std::array<std::uint64_t, kFew> best{};
  for (Index i = 0; const float x : row) {
    std::uint64_t key = ranking_key(rank_of(x) ^ flip, i++);
#pragma GCC unroll 8
    for (std::uint64_t& held : best) {
      const std::uint64_t larger = std::max(held, key);
      key ^= std::exchange(held, larger) ^ larger;
    }
  }
  std::copy_n(best.begin(), k, keys);
}

/// Leaves the best k elements of a row in `keys`, best first. `keys` has room for 2 k + kBlock, and
/// `tops` for a float for each block.
void select(const Kernels& kernels, std::span<const float> row, Index k, bool largest,
            std::uint64_t* keys, float* tops) {
  const Index length = std::ssize(row);
  const std::uint32_t flip = largest ? 0 : ~0U;
  if (k <= kFew && length <= 4 * kBlock) return select_few(row, k, flip, keys);
  kernels.reduce_rows(largest ? Reducer::max : Reducer::min, row.data(), kBlock, tops,
                      length / kBlock);
  Index count = 0;
  Index bar = -1;  // The rank of the k-th best so far.
  const auto keep_best = [&] {
    std::nth_element(keys, keys + k - 1, keys + count, std::greater());
    bar = rank_in(keys[k - 1]);
    count = k;
  };
  for (Index first = 0; first < length; first += kBlock) {
    const float top = first + kBlock <= length ? tops[first / kBlock] : math::kNaN;
    if (!std::isnan(top) && (rank_of(top) ^ flip) <= bar) continue;
    for (Index i = first; i < std::min(first + kBlock, length); ++i) {
      const std::uint32_t rank = rank_of(row[i]) ^ flip;
      keys[count] = ranking_key(rank, i);
      count += rank > bar ? 1 : 0;
    }
    if (count >= 2 * k) keep_best();
  }
  keep_best();
  std::sort(keys, keys + k, std::greater());
}

}  // namespace

void lower_top_k(const Lowering& lowering) {
  PlanBuilder& plan = lowering.plan;
  const Index length = lowering.input(0).shape().back();
  if (length > std::numeric_limits<std::uint32_t>::max()) {
    return Backend().lower(lowering.group, plan);
  }
  const bool largest = lowering.group.root->op.as<TopK>()->largest;
  const View x = plan.dense(lowering.input(0));
  const View values = plan.allocate(lowering.group.root->result(0));
  const View indices = plan.allocate(lowering.group.root->result(1));
  const Index k = values.shape().back();
  const Index keys = plan.reserve_scratch((2 * k + kBlock) * Index{sizeof(std::uint64_t)});
  const Index tops = plan.reserve_scratch(length / kBlock * Index{sizeof(float)});
  const auto rows = Partition::by_floats(x.shape().product() / length, length);
  plan.add_step("top-k", rows.pieces,
                [=, kernels = &lowering.kernels](const Frame& frame, Index task) {
                  for (Index r = rows[task].begin; r < rows[task].end; ++r) {
                    const std::span<const float> row(frame.at(x) + r * length, length);
                    select(*kernels, row, k, largest, frame.scratch_at<std::uint64_t>(keys),
                           frame.scratch_at(tops));
                    for (Index i = 0; i < k; ++i) {
                      const Index position = position_in(frame.scratch_at<std::uint64_t>(keys)[i]);
                      frame.at<Index>(indices)[r * k + i] = position;
                      frame.at(values)[r * k + i] = row[position];
                    }
                  }
                });
}

}  // namespace bitmill::cpu

#include "ops/boxes.h"
#include <algorithm>
#include "ops/math.h"
#include "ops/ranking.h"

namespace bitmill {

namespace {

/// Without branches, so that a loop over it runs on vectors. NaN where both are empty.
inline float shared_part(const Box& a, const Box& b, float pixel) {
  const auto side = [&](int axis) {
    const float length = std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]);
    return std::max(length, 0.F) + (length >= 0 ? pixel : 0);
  };
  const float shared = side(0) * side(1);
  return shared / (a.area(pixel) + b.area(pixel) - shared);
}

/// Some boxes, with each coordinate in an array of its own. Unused ones are empty.
struct BoxBlock {
  static constexpr std::size_t kSize = 16;
  std::array<std::array<float, kSize>, 4> corners{};

  bool overlaps_more_than(float limit, const Box& box, float pixel, int used) const {
    int count = 0;
    for (int i = 0; i < static_cast<int>(kSize); ++i) {
      const Box own{{corners[0][i], corners[1][i]}, {corners[2][i], corners[3][i]}};
      count += static_cast<int>(shared_part(box, own, pixel) > limit) & static_cast<int>(i < used);
    }
    return count > 0;
  }
};

}  // namespace

float Box::overlap(const Box& other, float pixel) const {
  return std::max(0.F, shared_part(*this, other, pixel));
}

Box Box::moved(const std::array<float, 4>& deltas, float pixel) const {
  Box box;
  for (const int axis : {0, 1}) {
    const float size = side(axis, pixel);
    const float centre = low[axis] + size / 2 + deltas[axis] * size;
    const float half = size * math::exp(deltas[axis + 2]) / 2;
    box.low[axis] = centre - half;
    box.high[axis] = centre + half;
  }
  return box;
}

Box Box::clipped(const std::array<float, 2>& limits) const {
  Box box;
  for (const int axis : {0, 1}) {
    box.low[axis] = std::max(std::min(low[axis], limits[axis]), 0.F);
    box.high[axis] = std::max(std::min(high[axis], limits[axis]), 0.F);
  }
  return box;
}

Candidates scoring(const float* scores, Index count, Index stride, float least, bool or_equal) {
  Candidates found;
  std::array<Index, 256> chosen{};
  for (Index i = 0; i < count;) {
    std::size_t size = 0;  // Counting, unlike a branch, is never mispredicted.
    for (const Index end = std::min(i + std::ssize(chosen), count); i < end; ++i) {
      chosen[size] = i;
      size += or_equal ? scores[i * stride] >= least : scores[i * stride] > least;
    }
    for (const Index box : std::span(chosen).first(size)) {
      found.push_back({box, scores[box * stride]});
    }
  }
  return found;
}

Candidates best_of(const Candidates& candidates, Index most) {
  std::vector<std::uint64_t> keys;
  keys.reserve(candidates.size());
  for (const Candidate& candidate : candidates) {
    keys.push_back(ranking_key(rank_of(candidate.score), std::ssize(keys)));
  }
  const auto end = keys.begin() + std::clamp<Index>(most, 0, std::ssize(keys));
  std::nth_element(keys.begin(), end, keys.end(), std::greater());
  std::sort(keys.begin(), end, std::greater());
  Candidates best(end - keys.begin());
  std::transform(keys.begin(), end, best.begin(),
                 [&](std::uint64_t key) { return candidates[position_in(key)]; });
  return best;
}

Candidates Suppression::apply(const Boxes& boxes, const Candidates& candidates) const {
  Candidates kept;
  std::vector<BoxBlock> blocks;
  float limit = most_overlap;
  // Usually a few of the best are enough, so the rest are ranked only if they are needed.
  Candidates ranked = best_of(candidates, 2 * std::min(most_kept, std::ssize(candidates)));
  for (std::size_t i = 0; i < candidates.size() && std::ssize(kept) < most_kept; ++i) {
    if (i == ranked.size()) ranked = best_of(candidates);
    const Box box = boxes(ranked[i].box);
    const float bar = !or_equal ? limit : (limit > 0 ? std::nextafter(limit, 0.F) : -1);
    const auto hides = [&](const BoxBlock& block) {
      return block.overlaps_more_than(
          bar, box, pixel,
          static_cast<int>(kept.size() - (&block - blocks.data()) * BoxBlock::kSize));
    };
    if (std::ranges::any_of(blocks, hides)) continue;
    if (kept.size() % BoxBlock::kSize == 0) blocks.emplace_back();
    for (int k = 0; k < 4; ++k) {
      blocks.back().corners[k][kept.size() % BoxBlock::kSize] = box.corners()[k];
    }
    kept.push_back(ranked[i]);
    if (easing < 1 && limit > 0.5F) limit *= easing;
  }
  return kept;
}

}  // namespace bitmill

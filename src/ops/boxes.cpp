#include "ops/boxes.h"
#include <algorithm>
#include "ops/math.h"

namespace bitmill {

float Box::overlap(const Box& other, float pixel) const {
  const Box both{{std::max(low[0], other.low[0]), std::max(low[1], other.low[1])},
                 {std::min(high[0], other.high[0]), std::min(high[1], other.high[1])}};
  const float shared = both.area(pixel);
  return std::min(both.side(0, 0), both.side(1, 0)) >= 0 && shared > 0
             ? shared / (area(pixel) + other.area(pixel) - shared)
             : 0;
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

std::vector<Box> boxes_at(const float* corners, Index count) {
  std::vector<Box> boxes(count);
  for (Index i = 0; i < count; ++i) boxes[i] = Box::at(corners + 4 * i);
  return boxes;
}

Candidates scoring(const float* scores, Index count, Index stride, float least, bool or_equal) {
  Candidates found;
  for (Index i = 0; i < count; ++i) {
    const float score = scores[i * stride];
    if (score >= least && (or_equal || score > least)) found.push_back({i, score});
  }
  return found;
}

Candidates best_of(Candidates candidates, Index most) {
  std::erase_if(candidates, [](const Candidate& c) { return std::isnan(c.score); });
  if (most > 0 && most < std::ssize(candidates) / 2) {  // Finding the cut is cheaper than sorting.
    Candidates ranked = candidates;
    std::ranges::nth_element(ranked, ranked.begin() + most - 1, std::greater(), &Candidate::score);
    std::erase_if(candidates, [&](const Candidate& c) { return c.score < ranked[most - 1].score; });
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);
  candidates.resize(std::clamp<Index>(most, 0, std::ssize(candidates)));
  return candidates;
}

Candidates Suppression::apply(std::span<const Box> boxes, const Candidates& ranked) const {
  Candidates kept;
  std::vector<Box> kept_boxes;
  float limit = most_overlap;
  for (const Candidate& candidate : ranked) {
    if (std::ssize(kept) >= most_kept) break;
    const Box& box = boxes[candidate.box];
    const auto hides = [&](const Box& other) {
      const float overlap = box.overlap(other, pixel);
      return or_equal ? overlap >= limit : overlap > limit;
    };
    if (std::ranges::any_of(kept_boxes, hides)) continue;
    kept.push_back(candidate);
    kept_boxes.push_back(box);
    if (easing < 1 && limit > 0.5F) limit *= easing;
  }
  return kept;
}

}  // namespace bitmill

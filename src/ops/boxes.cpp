#include "ops/boxes.h"

namespace bitmill {

float Box::overlap(const Box& other) const {
  float shared = 1;
  for (const int axis : {0, 1}) {
    shared *= std::max(
        std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.F);
  }
  return shared > 0 ? shared / (area() + other.area() - shared) : 0;
}

std::vector<Index> Suppression::apply(std::span<const Box> boxes, const float* scores,
                                      Index stride) const {
  std::vector<Index> candidates;
  for (Index i = 0; i < std::ssize(boxes); ++i) {
    if (scores[i * stride] > least_score) candidates.push_back(i);
  }
  std::ranges::stable_sort(candidates, std::greater(), [&](Index i) { return scores[i * stride]; });
  candidates.resize(std::min(std::ssize(candidates), most_candidates));

  std::vector<Index> kept;
  for (const Index i : candidates) {
    if (std::ssize(kept) >= most_kept) break;
    const auto hides = [&](Index other) { return boxes[i].overlap(boxes[other]) > most_overlap; };
    if (std::ranges::none_of(kept, hides)) kept.push_back(i);
  }
  return kept;
}

}  // namespace bitmill

// What the detection operators share.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "bitmill/dims.h"

namespace bitmill {

struct Box {
  std::array<float, 2> low{};
  std::array<float, 2> high{};

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  /// Their intersection over their union.
  float overlap(const Box& other) const;
};

struct Suppression {
  float least_score;
  float most_overlap;
  Index most_candidates;  ///< Before suppression.
  Index most_kept;

  /// By falling score, the boxes that score above the least and overlap no earlier kept box by more
  /// than the most. Box i scores `scores[i * stride]`.
  std::vector<Index> apply(std::span<const Box> boxes, const float* scores, Index stride) const;
};

}  // namespace bitmill

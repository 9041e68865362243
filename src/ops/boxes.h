// What the detection operators share.
#pragma once

#include <array>
#include <functional>
#include <limits>
#include <span>
#include <vector>
#include "bitmill/dims.h"

namespace bitmill {

inline constexpr Index kNoLimit = std::numeric_limits<Index>::max();

/// Files write "no limit" as a negative number.
constexpr Index limit_of(Index given) { return given < 0 ? kNoLimit : given; }

/// `pixel` is 1 where a box includes the pixel at its high corner, and otherwise 0.
struct Box {
  std::array<float, 2> low{};
  std::array<float, 2> high{};

  static Box at(const float* corners) {
    return {{corners[0], corners[1]}, {corners[2], corners[3]}};
  }
  std::array<float, 4> corners() const { return {low[0], low[1], high[0], high[1]}; }
  float side(int axis, float pixel) const { return high[axis] - low[axis] + pixel; }
  float area(float pixel) const { return side(0, pixel) * side(1, pixel); }
  /// Their intersection over their union.
  float overlap(const Box& other, float pixel) const;
  /// With its centre moved by the first two deltas times its sides, and those scaled by e to the
  /// power of the last two. The high corner then lies past the last pixel.
  Box moved(const std::array<float, 4>& deltas, float pixel) const;
  /// With each coordinate between 0 and its limit.
  Box clipped(const std::array<float, 2>& limits) const;
};

/// Gives a box by its number. Most are never asked for.
using Boxes = std::function<Box(Index)>;

inline Boxes boxes_at(const float* corners) {
  return [=](Index i) { return Box::at(corners + 4 * i); };
}

struct Candidate {
  Index box;
  float score;
  Index label = 0;
  Index sample = 0;
};
using Candidates = std::vector<Candidate>;

/// The boxes that score above `least`, or at least that. Box i scores `scores[i * stride]`.
Candidates scoring(const float* scores, Index count, Index stride, float least,
                   bool or_equal = false);

/// The best `most`, by falling score. Equal ones keep their order.
Candidates best_of(const Candidates& candidates, Index most = kNoLimit);

/// Keeps each box that overlaps no better kept one too much.
struct Suppression {
  float most_overlap;
  Index most_kept = kNoLimit;
  float pixel = 0;
  bool or_equal = false;  ///< An overlap of just that much is too much.
  float easing = 1;  ///< The most overlap, while above a half, shrinks by this with each kept box.

  /// By falling score.
  Candidates apply(const Boxes& boxes, const Candidates& candidates) const;
};

}  // namespace bitmill

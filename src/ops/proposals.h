// The region stages of two-stage detectors. A box is (left, top, right, bottom), in pixels.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Moves boxes [..., 4] by deltas [..., 4]: the centre by the first two times the sides, and the
/// sides by e to the power of the last two.
struct MoveBoxes {
  static constexpr std::string_view name = "MoveBoxes";
  static constexpr bool computes = true;
  float pixel = 0;  ///< 1 where a box includes the pixel at its high corner.
  float most_growth = std::numeric_limits<float>::infinity();  ///< A bound on the last two deltas.
  bool ends_past_last = false;  ///< The result's high corner lies past its last pixel.
  BITMILL_ATTRIBUTES(pixel, most_growth, ends_past_last);

  Value expand(Value boxes, Value deltas) const;
};

/// `anchors` [A, 4] at each cell of a grid, as [height, width, A, 4]. `grid` is its height and
/// width. The cell in row i and column j moves them by (j + offset, i + offset) * `strides`.
struct TileAnchors {
  static constexpr std::string_view name = "TileAnchors";
  static constexpr int first_known_input = 2;
  float offset = 0;
  BITMILL_ATTRIBUTES(offset);

  Value expand(Value anchors, Value strides, Value grid) const;
};

/// Ranks boxes [N, count, 4] by scores [N, count], and suppresses them. Gives `most_kept` boxes and
/// scores for each sample, filled up with zeros, and how many are real. `least_sides` is [N, 2].
struct BestProposals {
  static constexpr std::string_view name = "BestProposals";
  static constexpr bool computes = true;
  Index most_ranked = 0;
  Index most_kept = 0;
  float most_overlap = 0;
  float side_pixel = 1;  ///< What a side counts beyond the distance between its ends.
  float overlap_pixel = 1;
  bool drops_small = false;  ///< After ranking; rather than score them zero before it.
  BITMILL_ATTRIBUTES(most_ranked, most_kept, most_overlap, side_pixel, overlap_pixel, drops_small);

  int result_count() const { return 3; }
  std::vector<TensorType> infer(Value boxes, Value scores, Value least_sides) const;
  void evaluate(const Tensor& boxes, const Tensor& scores, const Tensor& least_sides,
                const Tensor& y_boxes, const Tensor& y_scores, const Tensor& y_counts) const;
};

}  // namespace bitmill

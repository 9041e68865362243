// The two ends of a single-shot detector. A box is (left, top, right, bottom), from 0 to 1.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace bitmill {

/// Boxes of the given sizes about each cell of a grid. Takes the grid's and the picture's (height,
/// width), and gives [2, 4 * boxes]: the boxes, and four variances for each.
struct PriorBoxes {
  static constexpr std::string_view name = "PriorBoxes";
  static constexpr int first_known_input = 0;
  std::vector<float> widths;
  std::vector<float> heights;
  std::vector<float> variances;  ///< Four, one for all, or none for 0.1.
  float step_x = 0;              ///< If both steps are 0, the grid spans the picture.
  float step_y = 0;
  float offset = 0.5F;
  bool clip = false;
  void attributes(auto&& visit) {
    visit("widths", widths);
    visit("heights", heights);
    visit("variances", variances);
    visit("step_x", step_x);
    visit("step_y", step_y);
    visit("offset", offset);
    visit("clip", clip);
  }

  Value expand(Value grid, Value picture) const;
};

/// Moves priors by `offsets` [N, 4 * P], suppresses them by `scores` [N, P * classes], and gives
/// [1, 1, rows, 7]. A row is (sample, class, score, box); a row that starts with -1 ends the list.
struct DetectionOutput {
  static constexpr std::string_view name = "DetectionOutput";
  static constexpr bool computes = true;
  bool centred = false;  ///< Offsets move the centre and scale the size, rather than the corners.
  bool use_variances = true;
  bool clip_before = false;
  bool clip_after = false;
  Index background = 0;
  Index most_per_class = -1;  ///< Before suppression. Negative means no limit, here and next.
  Index most_per_sample = -1;
  float least_score = 0;
  float most_overlap = 0;
  void attributes(auto&& visit) {
    visit("centred", centred);
    visit("use_variances", use_variances);
    visit("clip_before", clip_before);
    visit("clip_after", clip_after);
    visit("background", background);
    visit("most_per_class", most_per_class);
    visit("most_per_sample", most_per_sample);
    visit("least_score", least_score);
    visit("most_overlap", most_overlap);
  }

  TensorType infer(Value offsets, Value scores, Value priors) const;
  void evaluate(const Tensor& offsets, const Tensor& scores, const Tensor& priors,
                const Tensor& y) const;
};

}  // namespace bitmill

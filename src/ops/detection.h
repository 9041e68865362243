// The two ends of a single-shot detector. A box is (left, top, right, bottom), from 0 to 1.
#pragma once

#include "graph/graph.h"
#include "ops/boxes.h"

namespace bitmill {

/// Boxes about each cell of a grid. Takes the grid's and the picture's (height, width), and gives
/// [2, 4 * boxes]: the boxes, and four variances for each.
struct PriorBoxes {
  /// In pixels, from the cell's centre.
  struct Prior {
    float width = 0;
    float height = 0;
    float x = 0;
    float y = 0;
    bool is_dense = false;  ///< It never starts before the picture or ends after it.
    BITMILL_ATTRIBUTES(width, height, x, y, is_dense);
  };

  static constexpr std::string_view name = "PriorBoxes";
  static constexpr int first_known_input = 0;
  std::vector<Prior> priors;
  std::vector<float> variances;  ///< Four, one for all, or none for 0.1.
  float step_x = 0;              ///< If both steps are 0, the grid spans the picture.
  float step_y = 0;
  float offset = 0.5F;
  bool clip = false;
  /// Steps and sizes that are not dense are shares of the picture's height. A step of -1 is one
  /// cell's.
  bool relative = false;
  BITMILL_ATTRIBUTES(priors, variances, step_x, step_y, offset, clip, relative);

  Value expand(Value grid, Value picture) const;
};

/// Moves priors by `offsets` [N, P * 4], or [N, P * classes * 4], suppresses them by `scores`
/// [N, P * classes], and gives [1, 1, rows, 7]. A row is (sample, class, score, box); a row that
/// starts with -1 ends the list. The optional last two inputs are a first stage's scores
/// [N, P * 2] and offsets.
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
  bool shared_offsets = true;
  /// MXNet's way: a prior offers its best class after the first, and labels count from that one.
  bool best_class_only = false;
  float least_objectness = 0;  ///< Of the first stage.
  /// If given, its width and height: priors are then in pixels, each after a number that is unused.
  std::vector<float> picture;
  BITMILL_ATTRIBUTES(centred, use_variances, clip_before, clip_after, background, most_per_class,
                     most_per_sample, least_score, most_overlap, shared_offsets, best_class_only,
                     least_objectness, picture);

  TensorType infer(Value offsets, Value scores, Value priors, Value first_scores,
                   Value first_offsets) const;
  void evaluate(const Tensor& offsets, const Tensor& scores, const Tensor& priors,
                const Tensor& first_scores, const Tensor& first_offsets, const Tensor& y) const;
};

/// The activations of YOLO's head, whose channels are [regions, coordinates + 1 + classes].
struct YoloRegion {
  static constexpr std::string_view name = "YoloRegion";
  static constexpr bool computes = true;
  Index regions = 1;
  Index coordinates = 4;
  Index classes = 1;
  /// If given, the classes take a softmax rather than a sigmoid, and these axes and those between
  /// them become one.
  Dims flattened;
  BITMILL_ATTRIBUTES(regions, coordinates, classes, flattened);

  Value expand(Value x) const;
};

}  // namespace bitmill

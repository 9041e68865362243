// Operators that thin out overlapping boxes. They take float32.
#pragma once

#include "graph/graph.h"
#include "ops/boxes.h"

namespace bitmill {

/// For each sample and class, keeps up to `most` boxes in order of score: those above `least_score`
/// that overlap no kept box by more than `most_overlap`. If `sigma` is positive, each kept box
/// also scales the others' scores by exp(-overlap^2 / 2 sigma). Takes boxes [N, count, 4] and
/// scores [N, classes, count]; gives rows of (sample, class, box), and their scores.
struct NonMaxSuppression {
  static constexpr std::string_view name = "NonMaxSuppression";
  bool centred = false;   ///< A box is a centre and a size, rather than two opposite corners.
  bool or_equal = false;  ///< An overlap of just the most is too much.
  bool by_score = false;  ///< The rows are sorted across samples and classes.
  BITMILL_ATTRIBUTES(centred, or_equal, by_score);

  int result_count() const { return 2; }
  std::vector<Tensor> run(const Tensor& boxes, const Tensor& scores, const Tensor& most,
                          const Tensor& most_overlap, const Tensor& least_score,
                          const Tensor& sigma, const Runner& runner) const;
};

/// PaddlePaddle's two kinds. Takes boxes [N, count, 4] and scores [N, classes, count]; or else
/// boxes [classes, count, 4], scores [classes, count], and how many of those belong to each sample.
/// Gives rows of (class, score, box), each one's index among the boxes, and each sample's number of
/// rows.
struct MulticlassSuppression {
  /// The last two lower a box's score by its overlaps with better boxes, rather than drop it.
  enum class Method { greedy, linear_decay, gaussian_decay };

  static constexpr std::string_view name = "MulticlassSuppression";
  Method method = Method::greedy;
  Index background = -1;
  float least_score = 0;
  Index most_per_class = kNoLimit;  ///< Before suppression.
  Index most_per_sample = kNoLimit;
  float pixel = 0;
  float most_overlap = 0;
  float easing = 1;
  float sigma = 2;
  float least_decayed = 0;
  bool by_class = false;  ///< The order of the rows, rather than by score.
  bool across_samples = false;
  BITMILL_ATTRIBUTES(method, background, least_score, most_per_class, most_per_sample, pixel,
                     most_overlap, easing, sigma, least_decayed, by_class, across_samples);

  int result_count() const { return 3; }
  std::vector<Tensor> run(std::span<const Tensor> inputs, const Runner& runner) const;
};

/// The last stage of a detector with one picture. Takes boxes [count, 1 or classes, 4] and scores
/// [count, classes]. Gives `rows` boxes, their classes and their scores, filled up with zeros, and
/// how many are real.
struct BestDetections {
  static constexpr std::string_view name = "BestDetections";
  Index rows = 0;
  float least_score = 0;
  bool or_equal = false;  ///< Just that score will do.
  float most_overlap = 0;
  float pixel = 0;
  Index most_per_class = kNoLimit;
  /// If positive, boxes compete by their best class alone, and each gives this many rows.
  Index classes_per_box = 0;
  bool always_by_score = true;  ///< If not, rows that all fit stay in the order of their classes.
  BITMILL_ATTRIBUTES(rows, least_score, or_equal, most_overlap, pixel, most_per_class,
                     classes_per_box, always_by_score);

  int result_count() const { return 4; }
  std::vector<TensorType> infer(Value boxes, Value scores) const;
  void evaluate(const Tensor& boxes, const Tensor& scores, const Tensor& y_boxes,
                const Tensor& y_classes, const Tensor& y_scores, const Tensor& y_count) const;
};

}  // namespace bitmill

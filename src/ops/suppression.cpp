#include "ops/suppression.h"
#include <algorithm>
#include <numeric>
#include "ops/notation.h"

namespace bitmill {
namespace {

Box upright(const Box& given, bool centred) {
  Box box;
  for (const int axis : {0, 1}) {
    const float a = given.low[axis];
    const float b = given.high[axis];
    box.low[axis] = centred ? a - b / 2 : std::min(a, b);
    box.high[axis] = centred ? a + b / 2 : std::max(a, b);
  }
  return box;
}

void append(Candidates& all, const Candidates& more, Index label, Index sample) {
  for (const Candidate& found : more) all.push_back({found.box, found.score, label, sample});
}

void require_shared_boxes(const Tensor& boxes, const Tensor& scores) {
  require(scores.rank() == 3 && boxes.shape() == Shape{scores.shape()[0], scores.shape()[2], 4},
          "boxes {} do not fit scores {}", boxes.shape(), scores.shape());
}

Candidates suppress_softly(const Boxes& boxes, Candidates rest, const Suppression& limits,
                           float least_score, float sigma) {
  Candidates kept;
  while (!rest.empty() && std::ssize(kept) < limits.most_kept) {
    const Candidate best = kept.emplace_back(std::ranges::max(rest, {}, &Candidate::score));
    for (Candidate& other : rest) {
      const float overlap = boxes(other.box).overlap(boxes(best.box), 0);
      other.score = overlap >= limits.most_overlap
                        ? -math::kInfinity
                        : other.score * math::exp(-0.5F / sigma * overlap * overlap);
    }
    std::erase_if(
        rest, [&](const Candidate& c) { return c.box == best.box || !(c.score > least_score); });
  }
  return kept;
}

/// A better box lowers a score less if it is itself overlapped.
Candidates decay(const MulticlassSuppression& op, const Boxes& boxes, Candidates ranked) {
  std::vector<float> covered(ranked.size());
  for (std::size_t i = 0; i < ranked.size(); ++i) {
    float factor = 1;
    for (std::size_t j = 0; j < i; ++j) {
      const float overlap = boxes(ranked[i].box).overlap(boxes(ranked[j].box), op.pixel);
      covered[i] = std::max(covered[i], overlap);
      factor = std::min(factor,
                        op.method == MulticlassSuppression::Method::linear_decay
                            ? (1 - overlap) / (1 - covered[j] + 1e-10F)
                            : math::exp((covered[j] * covered[j] - overlap * overlap) * op.sigma));
    }
    ranked[i].score *= factor;
  }
  std::erase_if(ranked, [&](const Candidate& c) { return !(c.score > op.least_decayed); });
  return ranked;
}

Candidates thin_out(const MulticlassSuppression& op, const Boxes& boxes,
                    std::span<const float> scores) {
  const bool greedy = op.method == MulticlassSuppression::Method::greedy;
  const Candidates ranked = best_of(
      scoring(scores.data(), std::ssize(scores), 1, op.least_score, greedy), op.most_per_class);
  return greedy ? Suppression{op.most_overlap, kNoLimit, op.pixel, true, op.easing}.apply(boxes,
                                                                                          ranked)
                : decay(op, boxes, ranked);
}

Candidates by_best_class(const BestDetections& op, const Tensor& boxes, const Tensor& scores) {
  const Index count = scores.shape()[0];
  const Index classes = scores.shape()[1];
  std::vector<float> best(count);
  for (Index i = 0; i < count; ++i) {
    best[i] = std::ranges::max(scores.values<float>().subspan(i * classes, classes));
  }
  const Suppression suppression{op.most_overlap, op.rows / op.classes_per_box, op.pixel};
  Candidates found;
  for (const Candidate& kept :
       suppression.apply(boxes_at(boxes.data<float>()),
                         scoring(best.data(), count, 1, op.least_score, op.or_equal))) {
    const Candidates labels =
        scoring(scores.data<float>() + kept.box * classes, classes, 1, -math::kInfinity, true);
    for (const Candidate& label : best_of(labels, op.classes_per_box)) {
      found.push_back({kept.box, label.score, label.box});
    }
  }
  return found;
}

Candidates class_by_class(const BestDetections& op, const Tensor& boxes, const Tensor& scores) {
  const Index count = scores.shape()[0];
  const Index classes = scores.shape()[1];
  const Index per_row = boxes.shape()[1];
  const Boxes all = boxes_at(boxes.data<float>());
  Candidates found;
  for (Index label = 0; label < classes; ++label) {
    Candidates own =
        scoring(scores.data<float>() + label, count, classes, op.least_score, op.or_equal);
    for (Candidate& candidate : own) candidate.box = candidate.box * per_row + label % per_row;
    append(found, Suppression{op.most_overlap, op.most_per_class, op.pixel}.apply(all, own), label,
           0);
  }
  return op.always_by_score || std::ssize(found) > op.rows ? best_of(found, op.rows) : found;
}

}  // namespace

std::vector<Tensor> NonMaxSuppression::run(const Tensor& boxes, const Tensor& scores,
                                           const Tensor& most, const Tensor& most_overlap,
                                           const Tensor& least_score, const Tensor& sigma,
                                           const Runner& /*runner*/) const {
  require_shared_boxes(boxes, scores);
  const Index classes = scores.shape()[1];
  const Index count = scores.shape()[2];
  const Suppression suppression{only_element<float>(most_overlap), only_element<Index>(most), 0,
                                or_equal};
  const auto least = only_element<float>(least_score);
  const auto softness = only_element<float>(sigma);
  Candidates found;
  for (Index sample = 0; sample < scores.shape()[0]; ++sample) {
    const Boxes own = [&](Index i) {
      return upright(Box::at(boxes.data<float>() + (sample * count + i) * 4), centred);
    };
    for (Index label = 0; label < classes; ++label) {
      const Candidates candidates =
          scoring(scores.data<float>() + (sample * classes + label) * count, count, 1, least);
      append(found,
             softness > 0 ? suppress_softly(own, candidates, suppression, least, softness)
                          : suppression.apply(own, candidates),
             label, sample);
    }
  }
  std::vector<Index> rows;
  std::vector<float> kept_scores;
  for (const Candidate& kept : by_score ? best_of(found) : found) {
    rows.insert(rows.end(), {kept.sample, kept.label, kept.box});
    kept_scores.push_back(kept.score);
  }
  return {Tensor::of({std::ssize(kept_scores), 3}, rows),
          Tensor::of({std::ssize(kept_scores)}, kept_scores)};
}

std::vector<Tensor> MulticlassSuppression::run(std::span<const Tensor> inputs,
                                               const Runner& /*runner*/) const {
  const Tensor& boxes = inputs[0];
  const Tensor& scores = inputs[1];
  const bool shared = inputs.size() == 2;
  if (shared) require_shared_boxes(boxes, scores);
  require(shared || (scores.rank() == 2 && boxes.shape() == scores.shape() + Shape{4}),
          "boxes {} do not fit scores {}", boxes.shape(), scores.shape());
  const Index classes = scores.shape()[shared ? 1 : 0];
  const Index count = scores.shape().back();

  Candidates found;  // Each box counts through all of them.
  std::vector<Index> counts(shared ? scores.shape()[0] : inputs[2].size());
  for (Index sample = 0, done = 0; sample < std::ssize(counts); ++sample) {
    const Index own = shared ? count : inputs[2].data<Index>()[sample];
    require(shared || (own >= 0 && own <= count - done), "the samples have more than {} boxes",
            count);
    Candidates kept;
    for (Index label = 0; label < classes; ++label) {
      if (label == background) continue;
      const Index first = shared ? done : label * count + done;
      const std::span own_scores =
          scores.values<float>().subspan(shared ? (sample * classes + label) * count : first, own);
      for (const Candidate& c :
           thin_out(*this, boxes_at(boxes.data<float>() + 4 * first), own_scores)) {
        kept.push_back({first + c.box, c.score, label, sample});
      }
    }
    kept = best_of(kept, most_per_sample);
    counts[sample] = std::ssize(kept);
    found.insert(found.end(), kept.begin(), kept.end());
    done += own;
  }
  std::ranges::stable_sort(found, {}, [&](const Candidate& c) {
    return std::tuple(across_samples ? 0 : c.sample, by_class ? c.label : 0,
                      by_class ? c.sample : 0, -c.score);
  });

  std::vector<float> rows;
  std::vector<Index> indices;
  for (const Candidate& kept : found) {
    rows.insert(rows.end(), {static_cast<float>(kept.label), kept.score});
    std::copy_n(boxes.data<float>() + 4 * kept.box, 4, std::back_inserter(rows));
    indices.push_back(shared ? kept.box : kept.box % count * classes + kept.label);
  }
  return {Tensor::of({std::ssize(found), 6}, rows), Tensor::of({std::ssize(found), 1}, indices),
          Tensor::of({std::ssize(counts)}, counts)};
}

std::vector<TensorType> BestDetections::infer(Value boxes, Value scores) const {
  require_float32(boxes);
  require_float32(scores);
  require(scores.rank() == 2 && scores.shape()[1] > 0 &&
              (boxes.shape() == Shape{scores.shape()[0], 1, 4} ||
               (classes_per_box <= 0 && boxes.shape() == scores.shape() + Shape{4})),
          "boxes {} do not fit scores {}", boxes.shape(), scores.shape());
  return {{DType::f32, {rows, 4}}, {DType::i64, {rows}}, {DType::f32, {rows}}, {DType::i64, {1}}};
}

void BestDetections::evaluate(const Tensor& boxes, const Tensor& scores, const Tensor& y_boxes,
                              const Tensor& y_classes, const Tensor& y_scores,
                              const Tensor& y_count) const {
  for (const Tensor& y : {y_boxes, y_classes, y_scores}) std::ranges::fill(y.bytes(), std::byte{0});
  const Candidates found = classes_per_box > 0 ? by_best_class(*this, boxes, scores)
                                               : class_by_class(*this, boxes, scores);
  for (Index i = 0; i < std::ssize(found); ++i) {
    std::copy_n(boxes.data<float>() + 4 * found[i].box, 4, y_boxes.data<float>() + 4 * i);
    y_classes.data<Index>()[i] = found[i].label;
    y_scores.data<float>()[i] = found[i].score;
  }
  *y_count.data<Index>() = std::ssize(found) / std::max<Index>(classes_per_box, 1);
}

}  // namespace bitmill

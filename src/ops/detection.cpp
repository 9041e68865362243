#include "ops/detection.h"
#include <algorithm>
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/notation.h"

namespace bitmill {
namespace {

Index prior_width(const DetectionOutput& op) { return op.picture.empty() ? 4 : 5; }

/// `variances` may be null.
Box decode(const DetectionOutput& op, const Box& prior, const float* variances,
           const float* offsets) {
  std::array<float, 4> deltas{};
  for (int i = 0; i < 4; ++i) {
    deltas[i] = variances == nullptr ? offsets[i] : offsets[i] * variances[i];
  }
  std::array<float, 4> corners = prior.corners();
  for (int i = 0; i < 4; ++i) corners[i] += deltas[i];
  const Box box = op.centred ? prior.moved(deltas, 0) : Box::at(corners.data());
  return op.clip_before ? box.clipped({1, 1}) : box;
}

/// A box for each four offsets of a sample. `first_offsets` may be null.
Boxes decoder(const DetectionOutput& op, const float* priors, Index count,
              const float* first_offsets, std::span<const float> offsets) {
  return [=, &op, width = prior_width(op), per_prior = std::ssize(offsets) / 4 / count](Index i) {
    std::array<float, 4> corners = Box::at(priors + (i / per_prior + 1) * width - 4).corners();
    for (int k = 0; k < 4 && !op.picture.empty(); ++k) corners[k] /= op.picture[k % 2];
    const float* variances =
        op.use_variances ? priors + count * width + i / per_prior * 4 : nullptr;
    Box box = Box::at(corners.data());
    if (first_offsets != nullptr) box = decode(op, box, variances, first_offsets + 4 * i);
    return decode(op, box, variances, &offsets[4 * i]);
  };
}

/// For each class, its candidates by falling score.
std::vector<Candidates> rank(const DetectionOutput& op, std::span<const float> scores,
                             Index classes) {
  const Index count = std::ssize(scores) / classes;
  std::vector<Candidates> ranked(classes);
  if (!op.best_class_only) {
    for (Index label = 0; label < classes; ++label) {
      if (label != op.background) {
        ranked[label] = best_of(scoring(&scores[label], count, classes, op.least_score),
                                limit_of(op.most_per_class));
      }
    }
    return ranked;
  }
  Candidates offers;
  for (Index prior = 0; prior < count && classes > 1; ++prior) {
    const float* own = &scores[prior * classes];
    const float* best = std::max_element(own + 1, own + classes);
    if (*best >= op.least_score) offers.push_back({prior, *best, best - own});
  }
  for (const Candidate& offer : best_of(offers, limit_of(op.most_per_class))) {
    ranked[offer.label].push_back(offer);
  }
  return ranked;
}

/// By class, and within one by falling score.
Candidates detect(const DetectionOutput& op, const Boxes& boxes, std::span<const float> scores,
                  Index classes) {
  Candidates found;
  for (Index label = 0; Candidates & ranked : rank(op, scores, classes)) {
    for (Candidate& c : ranked) {
      c = {op.shared_offsets ? c.box : c.box * classes + label, c.score, label};
    }
    std::ranges::copy(Suppression{op.most_overlap}.apply(boxes, ranked), std::back_inserter(found));
    ++label;
  }
  if (std::ssize(found) > limit_of(op.most_per_sample)) {
    std::ranges::stable_sort(found, {}, &Candidate::box);
    found = best_of(found, op.most_per_sample);
    std::ranges::stable_sort(found, {}, &Candidate::label);
  }
  return found;
}

}  // namespace

Value PriorBoxes::expand(Value grid, Value picture) const {
  const Dims cells = to_dims(grid);
  const Dims pixels = to_dims(picture);
  require(cells.size() == 2 && pixels.size() == 2,
          "the grid {} and the picture {} must have two extents", cells, pixels);
  require(variances.size() <= 1 || variances.size() == 4, "there are {} variances",
          variances.size());
  const Shape boxes = cells + Shape{std::ssize(priors), 4};
  const Tensor result({DType::f32, Shape{2} + boxes});
  const float unit = relative ? static_cast<float>(pixels[0]) : 1;
  float* corner = result.data<float>();
  float* variance = corner + boxes.product();
  for_each_index(boxes, [&](const Dims& index) {
    const Prior& prior = priors[index[2]];
    const bool is_x = index[3] % 2 == 0;
    const bool is_low = index[3] < 2;
    const Index axis = is_x ? 1 : 0;
    const auto extent = static_cast<float>(pixels[axis]);
    float step = (is_x ? step_x : step_y) * unit;
    if (relative && step_x == -1) step = unit / static_cast<float>(cells[0]);
    if (step_x == 0 && step_y == 0) step = extent / static_cast<float>(cells[axis]);
    const float centre =
        (static_cast<float>(index[axis]) + offset) * step + (is_x ? prior.x : prior.y);
    const float half = (is_x ? prior.width : prior.height) * (prior.is_dense ? 1 : unit) / 2;
    float place = (is_low ? centre - half : centre + half) / extent;
    if (prior.is_dense) place = is_low ? std::max(place, 0.F) : std::min(place, 1.F);
    *corner++ = clip ? std::clamp(place, 0.F, 1.F) : place;
    *variance++ = variances.empty() ? 0.1F : variances[index[3] % variances.size()];
  });
  return grid.graph().constant(result.reshaped({2, boxes.product()}));
}

TensorType DetectionOutput::infer(Value offsets, Value scores, Value priors, Value first_scores,
                                  Value first_offsets) const {
  for (const Value operand : {offsets, scores, priors}) require_float32(operand);
  require(offsets.rank() == 2 && scores.rank() == 2 && priors.rank() == 3,
          "the inputs must have 2, 2 and 3 axes");
  const Index samples = offsets.shape()[0];
  const Index count = priors.shape()[2] / prior_width(*this);
  const Index classes = scores.shape()[1] / std::max<Index>(count, 1);
  require(count > 0 && classes > 0 && scores.shape() == Shape{samples, count * classes} &&
              offsets.shape()[1] == 4 * count * (shared_offsets ? 1 : classes) &&
              (priors.shape()[0] == 1 || priors.shape()[0] == samples) &&
              priors.shape()[1] >= (use_variances ? 2 : 1),
          "offsets {}, scores {} and priors {} do not fit", offsets.shape(), scores.shape(),
          priors.shape());
  require(!first_scores ? !first_offsets
                        : first_offsets && first_offsets.type() == offsets.type() &&
                              first_scores.type() == TensorType{DType::f32, {samples, 2 * count}},
          "the first stage's inputs do not fit the others");
  const Shape rows = most_per_sample > 0
                         ? Shape{samples, most_per_sample}
                         : Shape{samples, most_per_class > 0 ? most_per_class : count, classes};
  return {DType::f32, {1, 1, rows.product(), 7}};
}

void DetectionOutput::evaluate(const Tensor& offsets, const Tensor& scores, const Tensor& priors,
                               const Tensor& first_scores, const Tensor& first_offsets,
                               const Tensor& y) const {
  const Index count = priors.shape()[2] / prior_width(*this);
  const Index classes = scores.shape()[1] / count;
  const bool refines = first_scores.raw() != nullptr;
  const Tensor gated = refines ? own_copy(scores) : scores;
  for (Index i = 0; refines && i < scores.size(); ++i) {
    if (first_scores.data<float>()[i / classes * 2 + 1] < least_objectness) {
      gated.data<float>()[i] = i % classes == background ? 1 : 0;
    }
  }
  std::ranges::fill(y.values<float>(), 0);
  float* next = y.data<float>();
  for (Index sample = 0; sample < offsets.shape()[0]; ++sample) {
    const auto own = [&](const Tensor& x) {
      const Index length = x.size() / x.shape()[0];
      return x.values<float>().subspan(sample % x.shape()[0] * length, length);
    };
    const Boxes boxes = decoder(*this, own(priors).data(), count,
                                refines ? own(first_offsets).data() : nullptr, own(offsets));
    for (const Candidate& found : detect(*this, boxes, own(gated), classes)) {
      *next++ = static_cast<float>(sample);
      *next++ = static_cast<float>(found.label - (best_class_only ? 1 : 0));
      *next++ = found.score;
      next = std::ranges::copy(
                 (clip_after ? boxes(found.box).clipped({1, 1}) : boxes(found.box)).corners(), next)
                 .out;
    }
  }
  if (next < y.data<float>() + y.size()) *next = -1;
}

Value YoloRegion::expand(Value x) const {
  require(x.rank() == 4 && coordinates >= 2, "{} is not a head with {} coordinates", x.shape(),
          coordinates);
  const Shape& shape = x.shape();
  const Value entries =
      reshape(x, {shape[0], regions, coordinates + 1 + classes, shape[2], shape[3]});
  const auto part = [&](Index first, Index count) { return slice(entries, 2, first, count); };
  const Value logits = part(coordinates + 1, classes);
  const Value y =
      make(Concat{2}, {sigmoid(part(0, 2)), part(2, coordinates - 2), sigmoid(part(coordinates, 1)),
                       flattened.empty() ? sigmoid(logits) : make(SoftmaxAlong{2}, {logits})});
  if (flattened.empty()) return reshape(y, shape);
  const Index first = resolve_axis(flattened[0], 4);
  const Index end = std::max(resolve_axis(flattened.back(), 4) + 1, first);
  return reshape(y,
                 shape.first(first) + Shape{shape.slice(first, end).product()} + shape.from(end));
}

}  // namespace bitmill

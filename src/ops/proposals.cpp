#include "ops/proposals.h"
#include "ops/boxes.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/notation.h"

namespace bitmill {

Value MoveBoxes::expand(Value boxes, Value deltas) const {
  const auto half = [](Value x, Index which) {
    require(x.rank() > 0 && x.shape().back() == 4, "{} is not a list of boxes", x.shape());
    return slice(x, x.rank() - 1, 2 * which, 2);
  };
  const Value sides = half(boxes, 1) - half(boxes, 0) + pixel;
  const Value centre = half(boxes, 0) + sides / 2 + half(deltas, 0) * sides;
  const Value reach = exponential(minimum(half(deltas, 1), most_growth)) * sides / 2;
  return make(Concat{-1}, {centre - reach, centre + reach - (ends_past_last ? 0 : pixel)});
}

Value TileAnchors::expand(Value anchors, Value strides, Value grid) const {
  const Dims cells = to_dims(grid);
  require(cells.size() == 2, "the grid {} must have two extents", cells);
  const Value cell = broadcast(literal(anchors, 0), cells + Shape{1, 1});
  const auto index = [&](Index axis) {
    return cell + convert(positions(cell, axis), anchors.dtype());
  };
  const Value shift =
      (make(Concat{3}, {index(1), index(0)}) + offset) * convert(strides, anchors.dtype());
  return anchors + make(Concat{3}, {shift, shift});
}

std::vector<TensorType> BestProposals::infer(Value boxes, Value scores, Value least_sides) const {
  for (const Value operand : {boxes, scores, least_sides}) require_float32(operand);
  require(scores.rank() == 2 && boxes.shape() == scores.shape() + Shape{4} &&
              least_sides.shape() == scores.shape().with(1, 2),
          "boxes {}, scores {} and sizes {} do not fit", boxes.shape(), scores.shape(),
          least_sides.shape());
  const Index samples = scores.shape()[0];
  return {{DType::f32, {samples, most_kept, 4}},
          {DType::f32, {samples, most_kept}},
          {DType::i64, {samples}}};
}

void BestProposals::evaluate(const Tensor& boxes, const Tensor& scores, const Tensor& least_sides,
                             const Tensor& y_boxes, const Tensor& y_scores,
                             const Tensor& y_counts) const {
  for (const Tensor& y : {y_boxes, y_scores}) std::ranges::fill(y.values<float>(), 0);
  const Index count = scores.shape()[1];
  for (Index sample = 0; sample < scores.shape()[0]; ++sample) {
    const Boxes own = boxes_at(boxes.data<float>() + sample * count * 4);
    const float* least = least_sides.data<float>() + 2 * sample;
    const auto is_small = [&](const Candidate& c) {
      return own(c.box).side(0, side_pixel) < least[0] || own(c.box).side(1, side_pixel) < least[1];
    };
    Candidates ranked =
        scoring(scores.data<float>() + sample * count, count, 1, -math::kInfinity, true);
    for (Candidate& candidate : ranked) {
      if (!drops_small && is_small(candidate)) candidate.score = 0;
    }
    ranked = best_of(ranked, most_ranked);
    if (drops_small) std::erase_if(ranked, is_small);
    const Candidates kept = Suppression{most_overlap, most_kept, overlap_pixel}.apply(own, ranked);
    for (Index row = sample * most_kept; const Candidate& candidate : kept) {
      std::ranges::copy(own(candidate.box).corners(), y_boxes.data<float>() + 4 * row);
      y_scores.data<float>()[row++] = candidate.score;
    }
    y_counts.data<Index>()[sample] = std::ssize(kept);
  }
}

}  // namespace bitmill

#include "ops/detection.h"

#include "ops/boxes.h"
#include "ops/notation.h"

namespace bitmill {
namespace {

float unit_clip(float x, bool clip) { return clip ? std::clamp(x, 0.F, 1.F) : x; }

/// `variances` may be null.
Box decode(const DetectionOutput& op, const float* prior, const float* variances,
           const float* offsets) {
  const auto offset = [&](int i) {
    return variances == nullptr ? offsets[i] : offsets[i] * variances[i];
  };
  Box box;
  for (const int axis : {0, 1}) {
    const float size = prior[axis + 2] - prior[axis];
    const float centre = prior[axis] + size / 2 + offset(axis) * size;
    const float half = size * math::exp(offset(axis + 2)) / 2;
    box.low[axis] =
        unit_clip(op.centred ? centre - half : prior[axis] + offset(axis), op.clip_before);
    box.high[axis] =
        unit_clip(op.centred ? centre + half : prior[axis + 2] + offset(axis + 2), op.clip_before);
  }
  return box;
}

struct Detection {
  Index label;
  Index prior;
  float score;
};

/// By class, and within one by falling score.
std::vector<Detection> detect(const DetectionOutput& op, std::span<const Box> boxes,
                              const float* scores, Index classes) {
  const Index count = std::ssize(boxes);
  const Suppression suppression{op.least_score, op.most_overlap,
                                op.most_per_class < 0 ? count : op.most_per_class, count};
  std::vector<Detection> found;
  for (Index label = 0; label < classes; ++label) {
    if (label == op.background) continue;
    for (const Index prior : suppression.apply(boxes, scores + label, classes)) {
      found.push_back({label, prior, scores[prior * classes + label]});
    }
  }
  if (op.most_per_sample >= 0 && std::ssize(found) > op.most_per_sample) {
    std::ranges::stable_sort(found, {},
                             [](const Detection& d) { return std::pair(-d.score, d.prior); });
    found.resize(op.most_per_sample);
    std::ranges::stable_sort(found, {}, &Detection::label);
  }
  return found;
}

}  // namespace

Value PriorBoxes::expand(Value grid, Value picture) const {
  const Dims cells = to_dims(grid);
  const Dims pixels = to_dims(picture);
  require(cells.size() == 2 && pixels.size() == 2,
          "the grid {} and the picture {} must have two extents", cells, pixels);
  require(widths.size() == heights.size() && (variances.size() <= 1 || variances.size() == 4),
          "the sizes or the variances are not complete");
  const Shape boxes = cells + Shape{std::ssize(widths), 4};
  const Tensor priors({DType::f32, Shape{2} + boxes});
  float* corner = priors.data<float>();
  float* variance = corner + boxes.product();
  for_each_index(boxes, [&](const Dims& index) {
    const bool is_x = index[3] % 2 == 0;
    const Index axis = is_x ? 1 : 0;
    const auto extent = static_cast<float>(pixels[axis]);
    const float given_step = is_x ? step_x : step_y;
    const float step =
        step_x == 0 && step_y == 0 ? extent / static_cast<float>(cells[axis]) : given_step;
    const float half = (is_x ? widths : heights)[index[2]] / (index[3] < 2 ? -2.F : 2.F);
    *corner++ =
        unit_clip(((static_cast<float>(index[axis]) + offset) * step + half) / extent, clip);
    *variance++ = variances.empty() ? 0.1F : variances[index[3] % variances.size()];
  });
  return grid.graph().constant(priors.reshaped({2, boxes.product()}));
}

TensorType DetectionOutput::infer(Value offsets, Value scores, Value priors) const {
  for (const Value operand : {offsets, scores, priors}) require_float32(operand);
  require(offsets.rank() == 2 && scores.rank() == 2 && priors.rank() == 3,
          "the inputs must have 2, 2 and 3 axes");
  const Index samples = offsets.shape()[0];
  const Index count = offsets.shape()[1] / 4;
  require(count > 0 && offsets.shape()[1] % 4 == 0 && scores.shape()[0] == samples &&
              scores.shape()[1] % count == 0 &&
              (priors.shape()[0] == 1 || priors.shape()[0] == samples) &&
              priors.shape()[1] >= (use_variances ? 2 : 1) && priors.shape()[2] == 4 * count,
          "offsets {}, scores {} and priors {} do not fit", offsets.shape(), scores.shape(),
          priors.shape());
  const Index per_class = most_per_class > 0 ? most_per_class : count;
  const Shape rows = most_per_sample > 0 ? Shape{samples, most_per_sample}
                                         : Shape{samples, per_class, scores.shape()[1] / count};
  return {DType::f32, {1, 1, rows.product(), 7}};
}

void DetectionOutput::evaluate(const Tensor& offsets, const Tensor& scores, const Tensor& priors,
                               const Tensor& y) const {
  const Index count = offsets.shape()[1] / 4;
  std::span<float> rest = y.values<float>();
  std::ranges::fill(rest, 0);
  std::vector<Box> boxes(count);
  for (Index sample = 0; sample < offsets.shape()[0]; ++sample) {
    const float* prior =
        priors.data<float>() + sample % priors.shape()[0] * priors.shape()[1] * 4 * count;
    for (Index i = 0; i < count; ++i, prior += 4) {
      boxes[i] = decode(*this, prior, use_variances ? prior + 4 * count : nullptr,
                        offsets.data<float>() + (sample * count + i) * 4);
    }
    for (const Detection& found :
         detect(*this, boxes, scores.data<float>() + sample * scores.shape()[1],
                scores.shape()[1] / count)) {
      const Box& box = boxes[found.prior];
      std::ranges::copy(
          std::array{static_cast<float>(sample), static_cast<float>(found.label), found.score},
          rest.begin());
      std::ranges::transform(std::array{box.low[0], box.low[1], box.high[0], box.high[1]},
                             rest.begin() + 3, [&](float x) { return unit_clip(x, clip_after); });
      rest = rest.subspan(7);
    }
  }
  if (!rest.empty()) rest[0] = -1;
}

}  // namespace bitmill
